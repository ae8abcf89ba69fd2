"""Learns from history, so that a person is asked less often. `narrow.py` writes rules that allow one action,
`suggest.py` proposes rules from past replies, and `replay.py` compares a candidate policy with past verdicts.
"""
