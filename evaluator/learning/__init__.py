"""Learns from history, so that a person is asked less often. `narrow.py` writes rules that allow one action,
`suggest.py` and `acceptance.py` propose rules for actions and for finished work from past replies, and `replay.py`
compares a candidate policy with past verdicts.
"""
