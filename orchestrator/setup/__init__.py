"""Makes a project and examines one, so nothing here needs a project that works.

`project.py` writes a new one, from what `detect.py`, `python.py` and `indexes.py` find on this machine. `doctor.py`
looks for problems, and `rehearsal.py` runs the project's commands for real.
"""
