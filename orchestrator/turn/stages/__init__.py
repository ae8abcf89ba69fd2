"""What a turn does apart from running its executor. Every turn starts with `setup.py`.

Finished work gets `checks.py`, which includes the commit `hooks.py`. Accepted work gets `accepting.py`, or
`settling.py` if the merge queue has sent it back.
"""
