"""Reads the body of a request, within its limits, before any route sees it."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from schemas import attachments, sizes
from schemas.attachments import Upload
from schemas.errors import BideError

_LARGEST_WITH_FILES = attachments.MOST * attachments.LARGEST + sizes.LINE
_MOST_FIELDS = 10_000


@dataclass
class Multipart:
    fields: dict[str, list[str]] = field(default_factory=dict)
    files: list[tuple[str, bytes]] = field(default_factory=list)
    """Each is read only one byte past the limit. Refusing it is left to the route, which can give the fields back."""

    def uploads(self) -> tuple[Upload, ...]:
        return tuple(Upload(name, content) for name, content in self.files)


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def _chunks(request: Request, most: int) -> AsyncGenerator[bytes]:
    too_large = BideError("too_large", f"The request is over the limit of {most:,} bytes. Send less.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    async for chunk in request.stream():
        most -= len(chunk)
        if most < 0:
            raise too_large
        yield chunk


async def read_plain(request: Request, most: int) -> bytes:
    return b"".join([chunk async for chunk in _chunks(request, most)])


async def read_multipart(request: Request) -> Multipart:
    chunks, read = _chunks(request, _LARGEST_WITH_FILES), Multipart()
    try:
        form = await MultiPartParser(request.headers, chunks, max_fields=_MOST_FIELDS, max_part_size=sizes.LINE).parse()
    except (MultiPartException, ValueError) as error:
        raise BideError("invalid_input", f"The request is not a valid multipart form: {error}") from None
    for name, value in form.multi_items():
        if not isinstance(value, UploadFile):
            read.fields.setdefault(name, []).append(value)
        # A browser sends a part with no name for a control in which no file was chosen.
        elif value.filename:
            read.files.append((value.filename, await value.read(attachments.LARGEST + 1)))
    await form.close()
    return read
