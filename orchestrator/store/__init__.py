"""All of bide's SQL. Callers get values back, while the table classes and the connections stay in this package.

`store.py` has the `Store`, which puts the parts together and is the place to start. Tickets are changed through
`writing/` and read through `reading/`. `tables.py` defines the tables, and `backends/` has each kind of database.

`holds.py`, `leases.py`, `schedules.py`, `sources.py`, `tokens.py` and `transcripts.py` each look after rows that the
lifecycle does not write. `presence.py` uses file locks to tell which schedulers are alive on this host. `migrate.py`
decides when to upgrade the stored format, and `copying.py` does the upgrading, copying and backing up.
"""
