"""The `python` kind runs flows, which are ordinary async functions that can wait for people.

A wait ends the turn by raising an exception through the flow. The next turn runs the flow again from the top, and the
calls that it has already made return their results from a journal.

- `job.py` is what a flow calls, and `errors.py` has the exceptions that it raises and catches.
- `flow.py` runs a flow for one turn. `replay.py` replays or makes each of its `calls.py`, which are known by their
  `arguments.py`. `journal.py` has the entries, with `older_journals.py` for earlier formats.
  `checkpoints.py` saves new ones, and `waits.py` ends the turn when the flow has to wait.
- `failures.py` reports an error that ends the flow, and decides what a retry makes again.
- `branches.py` follows the flow's tasks and timers.
- `typed.py` turns results into JSON and back, and `objects.py` does that for exceptions and for what JSON would alter.
- `executor.py` runs the flow in bide's own process or in a child process.
- `child.py` is that child process. It imports the user's code with `executors/loading.py`. Where it can,
  it is forked from a warm process.
"""
