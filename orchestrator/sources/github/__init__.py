"""Issues become tickets, and accepted work becomes a pull request.

`connection.py` polls for what has changed, and hands each issue to `issues.py` and each pull request to
`pull_requests.py`. `comments.py` obeys comments on both. `timeline.py` says who did what to an issue, and `failures.py`
what went wrong in CI. `wording.py` writes what bide posts, and `permissions.py` tries the token for `bide doctor`.
"""
