"""Kalman deviance trackers (Kaya and Elhilali 2013)."""
