"""All of bide's SQL. Callers get values back, while the table classes and the connections stay in this package.

`store.py` has the `Store`, which puts the parts together and is the place to start.

A write goes to the `Writer` (`writer.py`), which commits the waiting requests in batches. For each batch, a
`Transaction` (`transaction.py`) loads the tickets and applies the lifecycle to them, and `rows.py` turns the
changes into rows of the tables in `tables.py`. After the commit, `listeners.py` tells whoever is listening.

Reads use connections of their own. `reads.py` serves people and programs, `queue.py` serves the scheduler, and
`overview.py` reads across all tickets. `decoding.py` turns rows back into values.

`cursors.py`, `holds.py`, `leases.py` and `tokens.py` each look after a table that belongs to no ticket.
`presence.py` uses file locks to tell which schedulers are alive on this host.

`database.py` says what the store needs of a database. `sqlite.py` (with `wakeups.py`) and `postgres.py` (with
`postgres_url.py`) provide it. `migrate.py` decides when to upgrade the stored format, and `schema.py` does the
upgrading, copying and backing up.
"""
