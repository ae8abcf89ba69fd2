"""`database.py` says what the store needs of a database, and `sqlite.py` and `postgres.py` provide it."""
