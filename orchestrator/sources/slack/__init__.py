"""Slack, over Socket Mode. `connection.py` talks to it, and `blocks.py` draws cards and reads dialogs."""
