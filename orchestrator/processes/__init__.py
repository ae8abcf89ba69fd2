"""Finds programs (`programs.py`), forks them from a warm process (`warm.py`), and ends them (`reaper.py`)."""
