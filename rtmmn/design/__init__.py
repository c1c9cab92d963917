"""Stimulus sequences: generating, choosing and evaluating them."""
