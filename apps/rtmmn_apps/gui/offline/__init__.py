"""The offline tab: fits in a background process, shown beside the live result."""
