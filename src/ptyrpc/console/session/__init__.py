"""The page of one session."""

from fastapi import FastAPI

from ptyrpc.console.backend import Backend
from ptyrpc.console.widgets import empty_state, text


async def session_page(backend: Backend, session_id: str) -> None:
    if session := await backend.find(session_id):
        text(session.title, "h1")
    else:
        empty_state("No such session", "It may have been removed.")


def add_routes(app: FastAPI, backend: Backend) -> None:
    """Add the routes that are not pages. They are served behind the guard, under its prefix."""
