"""Where a ticket's files live, and what becomes of them.

`location.py` names a ticket's folders, and `ownership.py` sees that they are its own. `branches.py` plans its worktree,
and `worktree.py` makes that and takes the snapshots that keep its work. `copying.py`, `generated.py` and `templates.py`
are for the files that git ignores. `diffs.py` works out what a snapshot changes, `staging.py` shows that to the commit
hooks, and `pruning.py` clears up. All of them use `git/`.
"""
