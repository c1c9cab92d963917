"""The analyses of one participant."""
