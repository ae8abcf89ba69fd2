"""The `bide` command: thin, over the API."""
