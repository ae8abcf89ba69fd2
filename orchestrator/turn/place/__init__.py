"""A place in which commands run. A turn has one, and so do the merge queue, the doctor and `bide exec`.

`workplace.py` is the place itself, with its `processes.py`, their `output.py`, and the `slot.py` that it holds.
`preparing.py` installs its dependencies, `trials.py` runs checks in it, and `visiting.py` runs a person's command.
"""
