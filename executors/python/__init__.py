"""The `python` kind runs flows, which are ordinary async functions that can wait for people.

A wait ends the turn by raising an exception through the flow. The next turn runs the flow again from the top, and the
calls that it has already made return their results from a journal.

- `job.py` is what a flow calls, and `errors.py` has the exceptions that it raises and catches.
- `flow.py` runs a flow for one turn. `replay.py` replays or makes each call, and `journal.py` records them.
- `executor.py` runs the flow in bide's own process or in a child process.
- `child.py` is that child process. It imports the user's code with `loading.py` and `modules.py`.
"""
