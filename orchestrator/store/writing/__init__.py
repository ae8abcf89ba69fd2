"""A write goes to `writer.py`, which commits the waiting requests in batches.

For each batch, `transaction.py` loads the tickets and applies the lifecycle to them, and `rows.py` turns the changes
into rows. `passwords.py` takes passwords out of older rows. After the commit, `listeners.py` tells whoever listens.
"""
