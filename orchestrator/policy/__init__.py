"""The policy that is in force for a project. The Evaluator judges; this package gives it the files and the Python.

`reloader.py` follows edits to `policy.toml`. The policy's Python functions run in a child process:
`host.py` is bide's side of that, and `child.py` is the other.
"""
