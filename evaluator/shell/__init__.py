"""Reads a shell line. `parsing.py` finds its commands, `unwrap.py` sees through wrappers such as `sudo`, and
`operands.py` finds the files in a command's arguments.
"""
