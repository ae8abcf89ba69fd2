"""The full-screen app that `bide` opens on a terminal.

`app.py` follows the feed and routes the keys in `keys.py`. The list at the top is `listing.py`, with its rows from
`board.py`. The card below is `detail.py`, with a question's controls from `form.py`. `actions.py` is what the keys
do to that card, and `dialogs.py` has what opens over it.
"""
