"""How tickets and Attentions look, for every front end. These modules only format the values that they are given.

`terminal.py` makes untrusted text safe to show, and the others build on it. `views.py` draws tickets, the inbox
and history, `cards.py` draws one Attention with all that a person needs to reply, and `figures.py` draws
`bide stats`. `edits.py` turns an action's arguments into text that a person can edit, and back again.
"""
