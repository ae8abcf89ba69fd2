"""Where bide's Python interpreter and code are, for the child processes that need them."""

import sys
from pathlib import Path

BARE_PYTHON = Path(sys.executable).resolve()
"""The interpreter without bide's virtual environment, for scripts that use only the standard library."""
PACKAGES = tuple(
    Path(__file__).parents[1] / name for name in ("bide", "evaluator", "executors", "orchestrator", "schemas")
)
"""The folders of bide's own code. In an editable install they are outside the virtual environment."""
