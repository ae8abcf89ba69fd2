"""The Python that runs bide, for the processes that need it too."""

import sys
from pathlib import Path

BARE_PYTHON = Path(sys.executable).resolve()
"""The interpreter without bide's virtual environment, for scripts that use only the standard library."""
PACKAGES = tuple(
    Path(__file__).parents[1] / name for name in ("bide", "evaluator", "executors", "orchestrator", "schemas")
)
"""Where bide's own code is. In an editable install that is outside the virtual environment."""
