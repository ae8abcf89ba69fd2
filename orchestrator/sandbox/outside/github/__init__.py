"""Lets `gh` and `git fetch` in a sandbox read the project's own repository, while the user's token stays outside.

`site.py` finds out which repository that is. `access.py` sets the sandbox up, and serves its requests: those of `gh`
go to `api.py`, which has `reads.py` tell which of them need no verdict, and those of git go to `mirror.py`.
"""
