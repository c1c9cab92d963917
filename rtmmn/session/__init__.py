"""Running the engine on a source, with its consumers."""
