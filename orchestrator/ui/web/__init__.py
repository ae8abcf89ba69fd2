"""`bide serve`: the HTTP API (`api.py`) and the pages (`pages.py`).

`server.py` puts them together. Every request first passes `auth.py`, and `sessions.py` then tells a route who sent
it. `posted.py` reads a browser's form, `render.py` draws a page, and `errors.py` turns a refusal into a response.
"""
