"""Participant and cohort analyses of whole recordings."""
