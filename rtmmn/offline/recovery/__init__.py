"""Whether a design can tell the models apart, and with how many participants and trials."""
