"""Confines the processes of a turn, with bubblewrap on Linux and Seatbelt on macOS.

`sandbox.py` puts the parts together for one turn. For each process it works out a `Confinement`, which lists the
paths that the process may read and write, and has one of the `backends/` wrap the command in it.

- Files: `toolchains.py` finds what is readable, `home.py` fills the ticket's private home folder, and `layers.py` gives
  the ticket its own view of a template. bide touches a sandbox's files only through `untrusted.py`.
- Git: `repository.py` gives the ticket a git folder of its own, and brings its commits back. `nested.py` makes
  harmless any repository that was made inside the workspace.
- Network: nothing gets out but through `outside/`.
- `limits.py` measures its processes and its memory, and `notes.py` says what was stopped.
"""
