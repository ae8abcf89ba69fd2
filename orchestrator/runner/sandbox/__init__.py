"""Confines the processes of a turn, with bubblewrap on Linux and Seatbelt on macOS.

`sandbox.py` puts the parts together for one turn. For each process it works out a `Confinement`, which lists the
paths that the process may read and write, and has the operating system's `System` wrap the command in it.

- Files: `toolchains.py` and `checkout.py` find what is readable. `home.py` fills the ticket's private home folder.
- Dependencies: `layers.py` gives the ticket its own view of a template, which `overlays.py` mounts.
- Git: `repository.py` gives the ticket a git folder of its own, and brings its commits back. `nested.py` makes
  harmless any repository that was made inside the workspace.
- Network: nothing gets out but through `proxy.py`. `network.py` decides which hosts may be reached.
- `limits.py` measures its processes and its memory. `notes.py` says what was stopped, and `trial.py` finds out whether
  a sandbox can start on this machine.
"""
