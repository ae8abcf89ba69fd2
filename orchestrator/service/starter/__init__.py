"""Writes new projects. `detect.py` and `indexes.py` find out what this machine and repository have."""
