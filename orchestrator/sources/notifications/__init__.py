"""Tells the targets in `[notify]` about new Attentions, and sends them their digests.

`notifier.py` decides what to send and when, and leaves the times of a digest to `digests.py`. `wording.py` writes the
message, and `sending.py` delivers it.
"""
