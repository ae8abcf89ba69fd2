"""Runs one turn of one ticket, once the scheduler has claimed it.

`turn.py` is the life of a turn. It has the workspace set up (`setup.py`), then runs the executor, the checks
(`checks.py`) or `on_accept` (`accept.py`). An executor sees the turn through `handle.py`. Every process is
started by `processes.py`, inside `sandbox/` if the executor has one, and is ended by `reaper.py`.
"""
