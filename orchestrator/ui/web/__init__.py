"""`bide serve`: the HTTP API for programs, and the pages for people, both over the service.

Every request passes `auth.py`, which finds out who sent it, and `access.py` and `sight.py`, which keep a limited token
to its own tickets. `api/` and `pages/` have the routes. Pages are drawn on the server from `templates/`, and work
without the scripts in `static/`, which add live updates (with `live.py`), drafts, keys and comments on lines.
"""
