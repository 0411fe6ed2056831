"""Exporting a session's output, as an asciicast recording or as a plain transcript.

Both functions yield text in pieces, to be written one after another:

    async for text in asciicast(client, session_id):
        file.write(text)

They cover the output that is kept when they start, and do not wait for a running session to end.
Each calls `on_warning` with a sentence about anything that the result lacks.
"""

import asyncio
import codecs
import json
import shlex
import sys
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from importlib.util import find_spec

from ptyrpc import limits
from ptyrpc.client.asynchronous import AsyncClient
from ptyrpc.client.descriptions import counted, escape_controls
from ptyrpc.client.terminal_queries import HANDLED_BY_SERVER, split_incomplete
from ptyrpc.v1.pty_service_pb2 import GapEvent, OutputEvent, ResizeEvent
from ptyrpc.v1.session_pb2 import Mode, Session, Size

_TERMINAL_TYPE = "xterm-256color"
_RENDERER = "ptyrpc.keeper.rendering.export"
_PIECE_BYTES = 64 * limits.KIB
# This cancels an escape sequence that a gap has cut short, and starts a new line.
_AFTER_GAP = b"\x18\r\n"

_Warn = Callable[[str], object]


def _ignore(warning: str) -> None:
    pass


async def asciicast(
    client: AsyncClient, session_id: str, *, on_warning: _Warn = _ignore
) -> AsyncGenerator[str, None]:
    """Yield the lines of an asciicast v2 recording, each with its newline. They are all ASCII."""
    encoder = _Encoder(await client.get(session_id), for_text=False)
    async with aclosing(_recording(client, encoder, on_warning)) as lines:
        async for line in lines:
            yield line
    if encoder.lacks_times:
        on_warning("an older release started this session and kept no times, so it plays at once")


async def transcript(
    client: AsyncClient, session_id: str, *, on_warning: _Warn = _ignore
) -> AsyncGenerator[str, None]:
    """Yield the text that a terminal with endless scrollback would show, with no escapes.

    Rendering can be costly, so it is done in a process of its own.
    """
    session = await client.get(session_id)
    if find_spec("pyghostty"):
        pieces = _rendered(client, session, on_warning)
    else:
        on_warning("this machine has no terminal emulator, so redrawn lines appear more than once")
        pieces = _clean_text(client, session, on_warning)
    async with aclosing(pieces):
        async for piece in pieces:
            yield escape_controls(piece)


class _Encoder:
    """Turns a session's timed events into the lines of a recording."""

    def __init__(self, session: Session, *, for_text: bool) -> None:
        """`for_text` lays out pipes as rendered text does, instead of for a person's terminal."""
        self.session = session
        self.lacks_times = False
        self._for_text = for_text
        self._on_pipes = session.mode == Mode.MODE_PIPES
        # When the recording starts. After dropped output, that is the time of the first event.
        self._start_ns: int | None = session.create_time.ToNanoseconds()
        self._seconds = 0.0
        # The size that the recording has so far. It is None until the header has been made.
        self._size: Size | None = None
        self._decoders: dict[int, codecs.IncrementalDecoder] = {}
        self._held_back = b""
        self._stream = 0
        self._mid_line = False

    def add(self, event: OutputEvent | ResizeEvent | GapEvent) -> list[str]:
        if isinstance(event, GapEvent):
            if self._size is None:
                self._start_ns = None
                return []
            return self._output(_AFTER_GAP, self._stream)
        if event.HasField("time"):
            time_ns = event.time.ToNanoseconds()
            self._start_ns = self._start_ns or time_ns
            self._seconds = max(self._seconds, round((time_ns - self._start_ns) / 1e9, 6))
        else:
            self.lacks_times = True
        lines = self._header(event.size)
        if isinstance(event, ResizeEvent):
            return [*lines, self._resize(event.size)]
        return [*lines, *self._output(event.data, event.stream)]

    def finish(self) -> list[str]:
        session = self.session
        lines = self._header(session.size)
        # In a running session, the rest of a character or a sequence is still to come.
        if session.HasField("exit"):
            rest = [decoder.decode(b"", final=True) for decoder in self._decoders.values()]
            if text := "".join(rest) + self._held_back.decode():
                lines.append(self._event("o", text))
        if not self._on_pipes and session.size != self._size:
            lines.append(self._resize(session.size))
        return lines

    def _header(self, size: Size) -> list[str]:
        """Return the header, unless it has been made already."""
        if self._size is not None:
            return []
        if self._on_pipes:
            columns = limits.SCREEN_SIDE if self._for_text else limits.DEFAULT_COLUMNS
            size = Size(rows=limits.DEFAULT_ROWS, columns=columns)
        self._size, session = size, self.session
        header = {
            "version": 2,
            "width": size.columns,
            "height": size.rows,
            "timestamp": (self._start_ns or session.create_time.ToNanoseconds()) // 10**9,
            "title": session.title,
            "command": shlex.join([session.command, *session.args]),
            "env": {"TERM": _TERMINAL_TYPE},
        }
        return [json.dumps(header) + "\n"]

    def _resize(self, size: Size) -> str:
        self._size = size
        return self._event("r", f"{size.columns}x{size.rows}")

    def _output(self, data: bytes, stream: int) -> list[str]:
        # The session's terminal has answered the queries. A player's terminal would answer them
        # again, and its answers would be typed into the viewer's shell.
        data, self._held_back = split_incomplete(self._held_back + data)
        if stream not in self._decoders:
            self._decoders[stream] = codecs.getincrementaldecoder("utf-8")(errors="replace")
        if not (text := self._decoders[stream].decode(HANDLED_BY_SERVER.sub(b"", data))):
            return []
        if self._on_pipes:
            if self._for_text and self._mid_line and stream != self._stream:
                text = f"\n{text}"  # As in Read, a line ends where the stream changes.
            self._stream, self._mid_line = stream, not text.endswith("\n")
            text = text.replace("\n", "\r\n")
        return [self._event("o", text)]

    def _event(self, code: str, data: str) -> str:
        return json.dumps([self._seconds, code, data]) + "\n"


async def _recording(
    client: AsyncClient, encoder: _Encoder, on_warning: _Warn
) -> AsyncGenerator[str, None]:
    async with aclosing(_events(client, encoder.session)) as events:
        async for event in events:
            if isinstance(event, GapEvent):
                lost = counted(event.end - event.start, "byte")
                on_warning(f"the export lacks {lost} of output that the server no longer keeps")
            for line in encoder.add(event):
                yield line
    for line in encoder.finish():
        yield line


async def _events(
    client: AsyncClient, session: Session
) -> AsyncGenerator[OutputEvent | ResizeEvent | GapEvent, None]:
    """Yield a session's timed events, up to where its output ended when `session` was taken."""
    end, is_running = session.total_bytes, not session.HasField("exit")
    if is_running and not end:
        return
    async with aclosing(client.watch(session.id, timed=True)) as responses:
        async for response in responses:
            position = 0
            if response.HasField("resize"):
                yield response.resize
            elif response.HasField("gap"):
                position = response.gap.end = min(response.gap.end, end)
                yield response.gap
            elif response.HasField("output"):
                output = response.output
                if (position := output.position + len(output.data)) > end:
                    output.data = output.data[: end - output.position]
                yield output
            if is_running and position >= end:
                return


async def _rendered(
    client: AsyncClient, session: Session, on_warning: _Warn
) -> AsyncGenerator[str, None]:
    pipe = asyncio.subprocess.PIPE
    renderer = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", _RENDERER, stdin=pipe, stdout=pipe, start_new_session=True
    )
    stdin, stdout = renderer.stdin, renderer.stdout
    assert stdin
    assert stdout

    async def feed() -> None:
        recording = _recording(client, _Encoder(session, for_text=True), on_warning)
        try:
            # If the renderer has died, its exit status is reported instead of the broken pipe.
            with suppress(ConnectionError):
                async with aclosing(recording):
                    async for line in recording:
                        stdin.write(line.encode())
                        await stdin.drain()
        finally:
            stdin.close()

    feeding = asyncio.create_task(feed())
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    try:
        while data := await stdout.read(_PIECE_BYTES):
            yield decoder.decode(data)
        await feeding
        if status := await renderer.wait():
            raise ChildProcessError(f"the process that renders the text ended with status {status}")
    finally:
        feeding.cancel()
        with suppress(ProcessLookupError):
            renderer.kill()
        # Python 3.11.2 logs a broken pipe unless `wait_closed` has collected the error.
        endings = feeding, stdin.wait_closed(), stdout.read(), renderer.wait()
        await asyncio.gather(*endings, return_exceptions=True)


async def _clean_text(
    client: AsyncClient, session: Session, on_warning: _Warn
) -> AsyncGenerator[str, None]:
    """Yield a session's lines as Read gives them. The emulator is installed only on Linux."""
    offset, has_more = 0, True
    while has_more and offset < session.total_lines:
        page = await client.read(session.id, offset=offset, limit=limits.READ_LINES)
        if (lost := page.first_offset - offset) > 0:
            on_warning(f"the export lacks {counted(lost, 'line')} that the server no longer keeps")
        yield "".join(f"{line.text}{' [line cut]' * line.truncated}\n" for line in page.lines)
        offset, has_more = page.next_offset, page.has_more
