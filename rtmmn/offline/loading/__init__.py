"""From recordings, results folders or MNE epochs to clean epochs with their stimuli."""
