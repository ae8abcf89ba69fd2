"""`bide serve`: the HTTP API and the web inbox."""
