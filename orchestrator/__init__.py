"""Everything of bide's that has state. `docs/architecture.md` says how its packages fit together."""
