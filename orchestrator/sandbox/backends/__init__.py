"""How each operating system enforces a confinement. `choosing.py` picks the one for this machine and tries it.

Linux has `bubblewrap.py`, with `overlays.py` and `entry.py`. macOS has `seatbelt.py`.
"""
