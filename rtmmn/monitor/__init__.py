"""The engine: from the ordered log to trials, evidence and a verdict."""
