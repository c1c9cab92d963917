"""From raw samples and markers to epochs."""
