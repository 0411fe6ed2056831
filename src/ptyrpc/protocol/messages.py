"""The messages that a server and a keeper exchange.

Keepers outlive servers, so a server meets keepers from older releases and, after a roll-back, from
newer ones. These rules keep each able to talk to the other:

- A tag and a field's name are what is sent, so they never change. A class may be renamed.
- A message may gain a field that has a default, if an older peer can safely ignore that field.
  Any other change needs a new message.
- A new request raises `VERSION`, and sets `since` to the new number. A server sends a keeper only
  the requests that its version knows.
- A new report is only ever sent as the answer to a new request, or by a session that one started.
"""

from typing import ClassVar

from msgspec import Struct

from ptyrpc.errors import Reason, Refusal
from ptyrpc.output.log.format import Extent
from ptyrpc.output.log.timeline import Size
from ptyrpc.output.rendering.budget import RenderedText
from ptyrpc.output.rendering.switches import Span
from ptyrpc.protocol.commands import ShellCommand
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.protocol.receipts import WriteReceipt
from ptyrpc.protocol.state import Cause, Screen, State
from ptyrpc.sandbox.confinement import Confinement

# Version 2 adds PauseOutput, and refuses an unknown request. A version 1 keeper dies of one.
# Version 3 adds Render.
# Version 4 adds ExtendedStart and Run.
VERSION = 4
OLDEST_VERSION = 1


class _Request(Struct):
    # The first protocol version whose keepers all know this request.
    since: ClassVar[int] = OLDEST_VERSION


class Start(_Request, tag="Start", omit_defaults=True):
    """A new keeper's first request, which starts the command. The answer is Hello or Failed."""

    directory: str
    argv: list[str]
    env: dict[str, str]
    pipes: bool
    rows: int
    columns: int
    timeout: float | None
    orphan_timeout: float
    segment_bytes: int
    # A keeper must not ignore these, so they are only ever set in an ExtendedStart.
    stdin: bool = False
    shell: bool = False
    confinement: Confinement | None = None


class ExtendedStart(Start, tag="ExtendedStart"):
    """A Start that an older keeper refuses, where it would otherwise run the command unconfined."""

    since: ClassVar[int] = 4


class Replay(_Request, tag="Replay"):
    """Sent in place of Start. The process answers with an ended session's screen, and exits."""

    directory: str
    segment_bytes: int
    extent: Extent
    rows: int
    columns: int


class Render(_Request, tag="Render"):
    """Sent in place of Start. The process answers with Rendered, or not at all, and exits."""

    since: ClassVar[int] = 3

    directory: str
    segment_bytes: int
    extent: Extent
    # The terminal's sizes, oldest first. Pipes have none.
    sizes: list[Size]
    # Whether no output will ever follow `end`.
    final: bool
    start: int
    end: int
    # The output before `end` that is on the same screen as `end`.
    span: Span
    budget: int
    seconds: float


class Write(_Request, tag="Write"):
    """Type text and then keys into the terminal, or feed the stdin pipe. The answer is Written."""

    text: bytes
    keys: list[bytes] = []
    # The same keys for a program in application cursor mode. Empty if they do not differ there.
    application_keys: list[bytes] = []
    paste: bool = False
    # Hashes of the call's request id and content. Empty if the call has no request id.
    request_key: bytes = b""
    request_digest: bytes = b""
    # The same keys under xterm's modifyOtherKeys, at levels 1 and 2. An empty item means that the
    # key is unchanged at that level. Empty if no key is changed.
    modified_keys: list[tuple[bytes, bytes]] = []
    # Close the command's stdin pipe after this input. Only a keeper of version 4 has such a pipe.
    close_stdin: bool = False

    def typed(self) -> bytes:
        """Return the input as permission rules see it, whatever modes the program has set."""
        return self.text + b"".join(self.keys)

    def receipt(self, written: "Written") -> WriteReceipt:
        return WriteReceipt(
            self.request_key, self.request_digest, written.position, written.count, written.secret
        )


class Run(_Request, tag="Run"):
    """Start a script in a shell session. The answer is RunStarted."""

    since: ClassVar[int] = 4

    script: str
    # As in Write.
    request_key: bytes = b""
    request_digest: bytes = b""

    def receipt(self, started: "RunStarted") -> WriteReceipt:
        return WriteReceipt(self.request_key, self.request_digest, started.position, 0, False)


class Probe(_Request, tag="Probe"):
    """Ask whether the terminal is at a password prompt. The answer is Probed."""

    # Also find out whether a program is waiting for input, which costs more.
    deep: bool


class Resize(_Request, tag="Resize"):
    rows: int
    columns: int


class Signal(_Request, tag="Signal"):
    number: int


class ShowScreen(_Request, tag="Show"):
    """Ask for the current screen. The answer is ScreenShown."""


class PauseOutput(_Request, tag="Rest"):
    """Stop reading the command's output for a moment, which frees the CPU. There is no answer."""

    # Some keepers that report version 1 know this request, but others die of it.
    since: ClassVar[int] = 2

    seconds: float


class End(_Request, tag="End"):
    """End the session. There is no answer, but StateChanged reports the progress."""

    cause: Cause


Request = (
    Start
    | ExtendedStart
    | Replay
    | Render
    | Write
    | Run
    | Probe
    | Resize
    | Signal
    | ShowScreen
    | PauseOutput
    | End
)


class CommandChanged(Struct, tag="Command"):
    """A shell's latest command has started or ended."""

    command: ShellCommand
    # The inodes of the session's sockets that are older than the command.
    old_sockets: list[int]


class Hello(Struct, tag="Hello", omit_defaults=True):
    """A keeper's first report on each connection. It has all that a server needs to take over."""

    version: int
    state: State
    extent: Extent
    line: InputLine
    # The keeper's `ReceiptRing`, packed.
    receipts: bytes
    latest_command: CommandChanged | None = None


class OutputGrew(Struct, tag="Grew"):
    extent: Extent


class StateChanged(Struct, tag="Changed"):
    state: State


class Written(Struct, tag="Written"):
    # How long the output was when the input was queued, and how many bytes were queued.
    position: int
    count: int
    # Whether the terminal was at a password prompt.
    secret: bool
    # The unfinished line of input after this write.
    line: InputLine
    # Whether the kernel was set to echo input. None from a keeper that is too old to say.
    kernel_echo: bool | None = None


class RunStarted(Struct, tag="RunStarted"):
    # Where the script's output starts.
    position: int


class Probed(Struct, tag="Probed"):
    secret: bool
    input_wanted: bool = False
    # As in Written. It is given only if the probe was not deep.
    kernel_echo: bool | None = None


class ScreenShown(Struct, tag="Shown"):
    screen: Screen


class Rendered(Struct, tag="Rendered"):
    text: RenderedText
    alternate: bool
    # Output before this position had been dropped by the time that it was to be read.
    first_position: int


class Done(Struct, tag="Done"):
    """The answer to a request that has succeeded and has no result."""


class Failed(Struct, tag="Failed"):
    # The name of a `Reason`.
    reason: str
    message: str
    # In the answer to Start, True means that the command never ran, so a second try is safe.
    untried: bool = False

    def refusal(self) -> Refusal:
        # A keeper from a newer release may name a reason that this release does not have.
        return Refusal(Reason.__members__.get(self.reason, Reason.INTERNAL), self.message)


Report = (
    Hello
    | OutputGrew
    | StateChanged
    | CommandChanged
    | Written
    | RunStarted
    | Probed
    | ScreenShown
    | Rendered
    | Done
    | Failed
)


def shell_busy(why: str) -> Failed:
    return Failed(Reason.SHELL_BUSY, f"the shell is busy: {why}")


def still_running(command: ShellCommand) -> Failed:
    return shell_busy(
        f"command {command.number} is still running; wait for it with command_done, "
        "answer or interrupt it with Write, or use another shell"
    )


ENDED = Failed(Reason.NOT_RUNNING, "the session's command has ended; spawn another")
NOT_A_SHELL = Failed(
    Reason.NOT_A_SHELL, "the session was not spawned with `shell`, so it does not report commands"
)
UNRESPONSIVE = Failed(
    Reason.KEEPER_UNRESPONSIVE,
    "the process that keeps the session does not answer, and may still act on this call; "
    "try again with the same request_id, or kill the session",
)
TOO_OLD = Failed(
    Reason.SESSION_TOO_OLD,
    "an older release of ptyrpc started this session, and it cannot do this; spawn a new session",
)
