"""`bide.toml`. `settings.py` has its keys, `loading.py` reads it into a `Config`, and `finding.py` finds its folder.

`repositories.py` and `schedules.py` each have one kind of table.
"""
