"""The panel that searches all of a session's output."""

import asyncio

import re2
from nicegui import background_tasks, ui

from ptyrpc.client import AsyncClient, InvalidArgumentError, PtyrpcError
from ptyrpc.client.descriptions import escape_controls
from ptyrpc.client.long_lines import Excerpt, async_excerpts
from ptyrpc.v1.pty_service_pb2 import ReadResponse

_PAGE_MATCHES = 20
_CONTEXT_LINES = 1
_LINE_CHARACTERS = 240


class Search:
    def __init__(self, client: AsyncClient, session_id: str) -> None:
        self._client, self._id = client, session_id
        self._pattern, self._ignore_case = "", True
        # The line offset of each page up to the one that is showing, and of the one after it.
        self._offsets, self._next_offset = [0], 0
        self._searching: asyncio.Task[None] | None = None
        with ui.element().classes("search-form"):
            self._input = ui.input("Search the output").on("keydown.enter", self._search)
            self._input.props("autocapitalize=off autocomplete=off spellcheck=false")
            button = ui.button(icon="search", on_click=self._search)
            button.props('aria-label="Run the search"')
        self._match_case = ui.checkbox("Match case", on_change=self._search).props("dense")
        self._status = ui.label().props("role=status")
        self._results = ui.element().classes("matches mono")
        with ui.row().classes("w-full justify-between") as self._paging:
            self._earlier = ui.button("Earlier matches", on_click=self._go_back)
            self._later = ui.button("Later matches", on_click=self._go_on)
        for button in (self._earlier, self._later):
            button.props("flat dense")
        self._search()

    def cancel(self) -> None:
        if self._searching:
            self._searching.cancel()

    def _search(self) -> None:
        self._pattern, self._ignore_case = self._input.value or "", not self._match_case.value
        self._load([0])

    def _go_back(self) -> None:
        self._load(self._offsets[:-1] or [0])

    def _go_on(self) -> None:
        self._load([*self._offsets, self._next_offset])

    def _load(self, offsets: list[int]) -> None:
        self.cancel()
        if self._pattern:
            self._say("Searching…")
            self._searching = background_tasks.create(self._show_page(offsets))
        else:
            self._show_no_page("Type a regular expression (RE2), and press Enter.")

    async def _show_page(self, offsets: list[int]) -> None:
        try:
            page = await self._read(offsets[-1])
            excerpts = await async_excerpts(
                self._client, self._id, page.lines, width=_LINE_CHARACTERS
            )
        except PtyrpcError as error:
            is_bad_pattern = isinstance(error, InvalidArgumentError)
            opening = "The" if is_bad_pattern else "The search failed:"
            self._show_no_page(f"{opening} {error.message}", failed=True)
            return
        self._offsets, self._next_offset = offsets, page.next_offset
        self._say(_summary(page, len(offsets)))
        self._paging.visible = len(offsets) > 1 or page.has_more
        self._earlier.enabled, self._later.enabled = len(offsets) > 1, page.has_more
        with self._results.clear():
            previous = 0
            for line, excerpt in zip(page.lines, excerpts, strict=True):
                column = line.match_column if line.HasField("match_column") else None
                row = self._row(excerpt, column)
                row.classes("apart" if previous and line.number > previous + 1 else "")
                previous = line.number

    async def _read(self, offset: int) -> ReadResponse:
        """Return the next page that has a match. A search that runs out of time may have none."""
        while True:
            page = await self._client.read(
                self._id,
                offset=offset,
                limit=_PAGE_MATCHES,
                pattern=self._pattern,
                ignore_case=self._ignore_case,
                context=_CONTEXT_LINES,
            )
            if page.lines or not page.has_more:
                return page
            offset = page.next_offset

    def _row(self, excerpt: Excerpt, match_column: int | None) -> ui.element:
        text = excerpt.text
        start = end = len(text)
        if match_column is not None:
            start = max(match_column - excerpt.column, 0)
            end = self._end_of_match(text, start)
        with ui.element().classes("context" if match_column is None else "match") as row:
            ui.label(str(excerpt.number)).classes("number")
            with ui.element().classes("text"):
                ui.label("…" * bool(excerpt.column) + escape_controls(text[:start]))
                if start < end:
                    with ui.element("mark"):
                        ui.label(escape_controls(text[start:end]))
                ui.label(escape_controls(text[end:]) + "…" * excerpt.truncated)
        return row

    def _end_of_match(self, text: str, start: int) -> int:
        """The server says only where a match starts. One that is not found again was cut off."""
        options = re2.Options()
        options.log_errors, options.case_sensitive = False, not self._ignore_case
        found = re2.compile(self._pattern, options).match(text, start)
        return int(found.end()) if found else len(text)

    def _show_no_page(self, message: str, *, failed: bool = False) -> None:
        self._results.clear()
        self._paging.visible = False
        self._say(message, failed=failed)

    def _say(self, message: str, *, failed: bool = False) -> None:
        self._status.classes(replace="failed" if failed else "muted").text = message


def _summary(page: ReadResponse, page_number: int) -> str:
    found = sum(line.HasField("match_column") for line in page.lines)
    if not found:
        summary = "No line matches." if page_number == 1 else "No later line matches."
    else:
        summary = "1 line matches" if found == 1 else f"{found} lines match"
        summary += f" on page {page_number}." if page.has_more or page_number > 1 else "."
    if page.first_offset:
        summary += f" The first {page.first_offset:,} lines are no longer kept."
    return summary
