"""Runs one turn of one ticket, once the scheduler has claimed it.

`turn.py` is the life of a turn, and calls the `stages/`. They all work on a `RunningTurn` (`running.py`), which has
these parts:

- `writer.py` sends the turn's commands to the store, and stops the turn once it is no longer the ticket's own.
- `place/` is its folder, its sandbox and its processes.
- `gate.py` gets a verdict on each of its actions, and `allowance.py` holds it to its limits.

An executor sees only `handle.py`, which is a narrow view of those parts. `disk.py` stops a turn that fills the disk.
"""
