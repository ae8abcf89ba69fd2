"""Gives an agent in a sandbox the user's set-up, and keeps the user's keys outside.

Each known agent has a file here that reads its settings and fills in a `Plan` (`plan.py`): what is shown read-only,
what is copied in without its secrets, and how it reaches its model. `access.py` carries that out for one turn.

A key stays with `gateway.py`, which adds it to the model's requests, and reads from each reply what it cost
(`replies.py`). A subscription that may not go through a gateway is kept fresh by `logins.py`, and only its short-lived
token goes in.

The one thing of the user's that an agent never gets, even with no sandbox, is `bide mcp` (`own_server.py`).
"""
