"""The `bide` command.

`client.py` is the entry point, and has the command served by `warm.py` if it can. `main.py` puts the commands together,
and `commands/` declares each command and its options. Those modules import the rest
only when a command runs, so that help and completion are quick. A running command has a `Session` (`session.py`),
which holds the open service and prints its results. The other modules are the longer commands.
"""
