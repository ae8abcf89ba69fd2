"""Tells the targets in `[notify]` about new Attentions.

`notifier.py` decides what to send and when, `wording.py` writes the message, and `sending.py` delivers it.
"""
