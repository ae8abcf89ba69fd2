"""Takes the files that Git LFS has stored in a sandbox, without which the commits made there would be incomplete."""

import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from orchestrator.runner.sandbox.untrusted import UntrustedFolder


def take_objects(own: UntrustedFolder, common: Path) -> None:
    """Copy each file that the project's repository lacks, if it really has the content that its name stands for."""
    for parent, _, names in os.walk(own.path / "lfs/objects"):
        for name in filter(re.compile(r"[0-9a-f]{64}").fullmatch, names):
            place = f"lfs/objects/{name[:2]}/{name[2:4]}/{name}"
            if Path(parent, name) == own.path / place and not (common / place).exists():
                _take(own, place, common / place)


def _take(own: UntrustedFolder, place: str, target: Path) -> None:
    source = own.open(place)
    if source is None:
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with source, tempfile.NamedTemporaryFile(dir=target.parent) as draft:
        shutil.copyfileobj(source, draft)
        draft.flush()
        with open(draft.name, "rb") as written:
            is_genuine = hashlib.file_digest(written, "sha256").hexdigest() == target.name
        if is_genuine and not target.exists():
            os.link(draft.name, target)
