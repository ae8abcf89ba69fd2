"""Frozen values and their validation. Imports nothing else of bide's, and does no I/O."""
