"""The files and the report of one participant."""
