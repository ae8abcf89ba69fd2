"""Where bide's Python interpreter and code are, for the child processes that need them."""

import sys
from pathlib import Path

BARE_PYTHON = Path(sys.executable).resolve()
"""The interpreter without bide's virtual environment, for scripts that use only the standard library."""
PACKAGES = tuple(
    Path(__file__).parents[1] / name for name in ("bide", "evaluator", "executors", "orchestrator", "schemas")
)
"""The folders of bide's own code. In an editable install they are outside the virtual environment."""
FLOW_COMMAND = (sys.executable, "-P", "-m", "bide._flow")
"""Given a project and a target, it runs one turn of a flow. Given nothing, it is the warm process that forks those."""
PLACEHOLDER = "BIDE_ROOM_FOR_A_MARK"
"""That warm process is started with this variable, so that each child has room to write its own in its place."""
