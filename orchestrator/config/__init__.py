"""`bide.toml`. `settings.py` has its keys, `loading.py` reads it into a `Config`, and `finding.py` finds its folder."""
