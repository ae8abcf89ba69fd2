"""Running bide as an ordinary user, from a suite that runs as root."""

import os
import stat
import subprocess
import sys
from pathlib import Path

_NOBODY = "65534"


def become_an_ordinary_user(project, scratch):
    """Gives `scratch` to that user. Python and the tests may be in root's own folders, so a way is mounted to them."""
    subprocess.run(["chown", "-hR", f"{_NOBODY}:{_NOBODY}", scratch], check=True)
    needed = sorted({Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parents[2], scratch})
    closed = {path: [it for it in path.parents if not it.stat().st_mode & stat.S_IXOTH] for path in needed}
    mounts = []
    for folder in sorted({folders[-1] for folders in closed.values() if folders}):
        mounts += ["--tmpfs", folder]
    for path in (path for path in needed if closed[path]):
        mounts += [word for folder in reversed(path.parents) for word in ("--dir", folder)]
        mounts += ["--bind", path, path]
    drop = ["setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups", "--pdeathsig=KILL"]
    project.wrapper = ["bwrap", "--dev-bind", "/", "/", *map(str, mounts), "--", *drop]


def is_root():
    return os.geteuid() == 0
