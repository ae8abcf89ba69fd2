"""Runs one turn of one ticket, once the scheduler has claimed it.

`turn.py` is the life of a turn. It has the workspace set up (`setup.py`, with `preparing.py` and `templates.py`), and
then runs one of three things: the executor, the checks (`checks.py`, with `hooks.py` and `trials.py`), or `on_accept`
(`accept.py`, with `settling.py`). They all work on a `RunningTurn` (`running.py`), which has four parts:

- `writer.py` sends the turn's commands to the store, and stops the turn once it is no longer the ticket's own.
- `workplace.py` is its folder, its worktree and its processes (`processes.py`), inside `sandbox/` if it has one.
- `gate.py` gets a verdict on each of its actions.
- `slot.py` is the slot that it holds.

`rivals.py` finds the tickets that finished work conflicts with.
An executor sees only `handle.py`, which is a narrow view of those parts. `disk.py` stops a turn that fills the disk.
"""
