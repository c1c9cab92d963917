"""The window: one module per panel."""
