"""The merge queue, which brings accepted work on to the user's branches, and takes it out again.

Each target branch has one queue, which is nothing but facts on its tickets (`lifecycle/landing.py`). `queue.py` moves
it on, a round at a time. `stack.py` makes the commits that put each ticket's work on top of the one before, and
`batch.py` checks them together and finds the ticket that fails. `target.py` then moves the branch and the user's
files, which `half_merged.py` puts back if that is cut off.

Work that conflicts or fails goes back to its executor in a turn of its own (`turn/stages/settling.py`).
`undo.py` makes the work of a ticket that reverses another. `bases.py` chooses which branch a new ticket is for.
"""
