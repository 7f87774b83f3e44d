"""Who may ask, and how much they may send."""

import asyncio
import hmac
import ipaddress
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

MAX_UPLOAD_BYTES, MAX_FILES = 64 * 2**20, 64  # of one request

Take = Callable[[int], Awaitable[None]]

_SHARED_BYTES = 2 * MAX_UPLOAD_BYTES
_UPLOAD_SECONDS = 300
_STALL_SECONDS = 20
_HOW = 'Send the images as multipart/form-data, in the field "files", as in: curl -F files=@photo.jpg'


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Guards:
    token: str | None

    async def check_names(self, request: Request) -> None:
        """Without these, any site open in the user's browser could reach the model, by its address or by rebinding."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        name, colon, port = host.rpartition(":")
        if not self.token and not is_loopback(name if colon and port.isdigit() else host):
            raise HTTPException(
                400, "This server answers only as localhost or 127.0.0.1. For other names, start it with a token."
            )
        # No page can set this header, and no proxy changes it.
        is_ours = request.headers.get("sec-fetch-site") == "same-origin"
        if origin is not None and origin.partition("://")[2] != host and not is_ours:
            raise HTTPException(403, "Pages of other sites may not use this server.")

    async def check_token(self, request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if self.token and not (scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self.token.encode())):
            message = (
                "This server needs its token. Open the whole link that it printed, or send Authorization: Bearer TOKEN."
            )
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


class Room:
    """Memory for uploads. Each takes only what it has sent, so one that stalls holds up nobody.

    Once the shared room is full, a few uploads go on and the rest wait unread.
    """

    def __init__(self, beyond: int) -> None:
        self._used, self._beyond = 0, asyncio.Semaphore(beyond)

    @asynccontextmanager
    async def share(self) -> AsyncGenerator[Take, None]:
        taken, is_beyond = 0, False

        async def take(size: int) -> None:
            nonlocal taken, is_beyond
            if not is_beyond and self._used + size > _SHARED_BYTES:
                is_beyond = await self._beyond.acquire()
            if not is_beyond:
                self._used, taken = self._used + size, taken + size

        try:
            yield take
        finally:
            self._used -= taken
            if is_beyond:
                self._beyond.release()


def check_upload(request: Request) -> None:
    """What the headers alone can refuse."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(415, _HOW)
    _check_size(int(request.headers.get("content-length", 0)))


async def read_upload(request: Request, take: Take) -> tuple[list[tuple[str, bytes]], list[tuple[str, str]]]:
    """Each file's name and bytes, and each other field's name and text."""
    parser = MultiPartParser(request.headers, _limited(request, take), max_files=MAX_FILES, max_fields=4 * MAX_FILES)
    parser.spool_max_size = MAX_UPLOAD_BYTES  # or else a large file would be written to disk
    try:
        form = await asyncio.wait_for(parser.parse(), _UPLOAD_SECONDS)
    except MultiPartException as error:
        raise HTTPException(400, error.message) from None
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The upload stalled. Send it again.") from None
    parts = form.getlist("files")
    files = [(each.filename or "", await each.read()) for each in parts if isinstance(each, UploadFile)]
    texts = [(name, each) for name, each in form.multi_items() if isinstance(each, str)]
    await form.close()
    if not files or len(files) < len(parts):
        raise HTTPException(422, _HOW)
    return files, texts


async def _limited(request: Request, take: Take) -> AsyncGenerator[bytes, None]:
    size, chunks = 0, request.stream()
    while chunk := await asyncio.wait_for(anext(chunks), _STALL_SECONDS):
        _check_size(size := size + len(chunk))
        await take(len(chunk))
        yield chunk


def _check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise HTTPException(413, f"The upload is over the limit of {MAX_UPLOAD_BYTES // 2**20} MiB a request.")
