"""Reads the body of a request, within its limits, before any route sees it."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from schemas import attachments, sizes
from schemas.attachments import Upload
from schemas.errors import BideError

LARGEST_WITH_FILES = attachments.MOST * attachments.LARGEST + sizes.LINE
_MOST_FIELDS = 10_000


@dataclass
class Body:
    """What was sent: plain content, or else the fields and files of a form."""

    content: bytes = b""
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


async def read_body(request: Request, most: int, most_with_files: int) -> Body:
    if is_multipart(request):
        return await _read_multipart(request, _chunks(request, most_with_files))
    return Body(b"".join([chunk async for chunk in _chunks(request, most)]))


async def read_beginning(request: Request, most: int) -> Body:
    """Read a form only so far. Its texts come before its files, so a large file does not hide them."""

    async def chunks() -> AsyncGenerator[bytes]:
        room = most
        async for chunk in request.stream():
            if (room := room - len(chunk)) < 0:
                return
            yield chunk

    return await _read_multipart(request, chunks()) if is_multipart(request) else await read_body(request, most, most)


async def _read_multipart(request: Request, chunks: AsyncGenerator[bytes]) -> Body:
    read = Body()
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
