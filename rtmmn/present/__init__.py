"""Playing stimuli, and the processes behind the demo."""
