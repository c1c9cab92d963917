"""Models that give each stimulus a value before any EEG is seen."""
