"""Results folders, recordings, outlets and reports."""
