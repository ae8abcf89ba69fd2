"""Reads, which use connections of their own. `decoding.py` turns rows back into values.

`reads.py` and `finding.py` serve people and programs, `queue.py` the scheduler, and `overview.py` reads across tickets.
"""
