"""The `python` kind runs flows, which are ordinary async functions that can wait for people.

A wait ends the turn by raising an exception through the flow. The next turn runs the flow again from the top, and the
calls that it has already made return their results from a journal.

- `job.py` is what a flow calls, and `errors.py` has the exceptions that it raises and catches.
- `flow.py` runs a flow for one turn. `replay.py` replays or makes each of its `calls.py`, in the order that
  `journal.py` records. `matching.py` finds a call's entry there, and `recorded.py` keeps the entries in order.
  `checkpoints.py` saves new ones, and `waits.py` ends the turn when the flow has to wait.
- `typed.py` turns results into JSON and back, and `raised.py` does that for exceptions.
- `event_loop.py` is the only one that looks inside asyncio.
- `executor.py` runs the flow in bide's own process or in a child process.
- `child.py` is that child process. It imports the user's code with `loading.py` and `modules.py`. Where it can,
  it is forked from a warm process.
"""
