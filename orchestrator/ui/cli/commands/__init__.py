"""Declares each command: what it takes, and which call of the service it makes."""
