"""bide beside its peers: `make bench`."""
