"""Where a ticket's files live, and all that bide does with git.

`location.py` names a ticket's folders, and `ownership.py` sees that they are its own. `worktree.py` makes its worktree
and takes the snapshots that keep its work, with `adding.py` to find every file, `submodules.py`, `encrypted.py`, and
`repair.py` for git's own files going wrong. `copying.py`, `preparation.py` and `templates.py` are for the files that
git ignores.

`diffs.py` works out what a snapshot changes, with `side_work.py` for what it leaves out. `staging.py` shows that to the
commit hooks. `merges.py` merges commits and reads their conflicts, `signing.py` signs them, and `pruning.py` clears up.
"""
