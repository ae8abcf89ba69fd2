"""Runs git (`commands.py`). Each other file does one job with it, and knows nothing of tickets."""
