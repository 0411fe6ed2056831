"""Downloading a session's output, as a recording or as text."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import NamedTuple
from urllib.parse import quote

from fastapi import FastAPI
from nicegui import ui
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.types import Send

from ptyrpc.client import (
    AsyncClient,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    PtyrpcError,
    Session,
)
from ptyrpc.client.recording import asciicast, transcript
from ptyrpc.console.backend import Backend

_TITLE_CHARACTERS = 60
_STATUSES = {InvalidArgumentError: 404, NotFoundError: 404, PermissionDeniedError: 403}


class _Format(NamedTuple):
    label: str
    media_type: str
    export: Callable[[AsyncClient, str], AsyncGenerator[str, None]]


_FORMATS = {
    "cast": _Format("Recording (asciicast)", "application/x-asciicast", asciicast),
    "txt": _Format("Text", "text/plain", transcript),
}


def download_menu(session: Session) -> None:
    with ui.button("Download", icon="download").props("outline"), ui.menu().props("auto-close"):
        for extension, kind in _FORMATS.items():
            # The address is relative to the session's page.
            address = f"./{quote(session.id, safe='')}/output.{extension}"
            ui.item(kind.label).props("clickable").props.update(href=address, download="")


def add_routes(app: FastAPI, backend: Backend) -> None:
    """Add the routes that are not pages. They are served behind the guard, under its prefix."""

    @app.get("/sessions/{session_id}/output.{extension}")
    async def download(session_id: str, extension: str) -> Response:
        if not (kind := _FORMATS.get(extension)):
            return PlainTextResponse("There is no such format.", 404)
        try:
            if not (session := await backend.find(session_id)):
                return PlainTextResponse("There is no such session.", 404)
            pieces = kind.export(backend.client_for(session, reading=True), session.id)
            # Once the first piece has been sent, a failure can no longer change the status.
            first = await anext(pieces, "")
        except PtyrpcError as error:
            return PlainTextResponse(error.message, _STATUSES.get(type(error), 503))
        response = _Download(first, pieces, kind.media_type)
        name = f"{_file_name(session)}.{extension}"
        response.headers["Content-Disposition"] = f'attachment; filename="{name}"'
        return response


class _Download(StreamingResponse):
    """Ends its export as soon as the browser stops reading.

    Starlette would leave the generator open, or cancel it again at each step of its cleanup. So the
    generator runs in a task of its own, which is cancelled only once.
    """

    def __init__(self, first: str, rest: AsyncGenerator[str, None], media_type: str) -> None:
        super().__init__(_chain(first, rest), media_type=media_type)
        self._rest = rest

    async def stream_response(self, send: Send) -> None:
        async def stream() -> None:
            async with aclosing(self._rest):
                await StreamingResponse.stream_response(self, send)

        streaming = asyncio.create_task(stream())
        try:
            await asyncio.shield(streaming)
        finally:
            streaming.cancel()


async def _chain(first: str, rest: AsyncGenerator[str, None]) -> AsyncGenerator[str, None]:
    yield first
    async for piece in rest:
        yield piece


def _file_name(session: Session) -> str:
    """Return the title and the id, in characters that are safe in a header and on any disk."""
    words = f"{session.title[:_TITLE_CHARACTERS]} {session.id}"
    return "-".join(re.findall(r"\w+", words, re.ASCII))
