"""The files that go with a ticket or a message, such as screenshots and logs."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property

from schemas.errors import BideError
from schemas.sizes import MEGABYTE
from schemas.values import Value

LARGEST, MOST = 25 * MEGABYTE, 20
FOLDER = ".attachments"
"""What an executor puts in this folder of its worktree is left out of its work, unless it commits that itself."""
_LONGEST_NAME = 200
"""In bytes. File systems allow 255, and a number may have to be added."""
_IMAGES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}
"""The kinds that models and browsers take, each with how its files begin."""


class Attachment(Value):
    name: str
    """It is safe as the name of a file, and no other attachment of its ticket has it."""
    digest: str


@dataclass(frozen=True)
class Upload:
    """A file on its way to being attached."""

    name: str
    content: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.content) > LARGEST:
            raise BideError(
                "too_large",
                f"{self.name} is over the limit of {LARGEST // MEGABYTE} MB for an attachment. "
                "Compress it, or attach only the part that matters.",
            )

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


def check_count(count: int) -> None:
    if count > MOST:
        raise BideError("too_large", f"A ticket can have {MOST} attachments, and this would make {count}. Send fewer.")


def unused_name(wanted: str, taken: list[str]) -> str:
    """Return a name for a file that is as near to the wanted one as is safe on any file system."""
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", wanted))[-1]
    safe = "".join(letter if letter.isprintable() else " " for letter in last).strip().lstrip(".-")
    stem, dot, suffix = safe.rpartition(".") if re.search(r"\.\w{1,10}$", safe) else (safe, "", "")
    stem = stem.encode()[: _LONGEST_NAME - len(suffix.encode())].decode(errors="ignore") or "attachment"
    names = (f"{stem}{f'-{number}' if number > 1 else ''}{dot}{suffix}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name.casefold() not in map(str.casefold, taken))


def is_named_as_an_image(name: str) -> bool:
    """An SVG does not count, since it can run scripts."""
    return name.lower().endswith((".png", ".jpg", ".jpeg", ".gif", ".webp"))


def image_type(content: bytes) -> str | None:
    """Return the media type of an image, going by its content. Return None for any other file."""
    return next((kind for kind, start in _IMAGES.items() if re.match(start, content, re.DOTALL)), None)
