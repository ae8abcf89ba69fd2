"""Issues become tickets, and accepted work becomes a pull request.

`connection.py` polls for what has changed, and hands each issue to `issues.py` and each pull request to
`pull_requests.py`. `comments.py` obeys comments on both. `wording.py` writes what bide posts.
"""
