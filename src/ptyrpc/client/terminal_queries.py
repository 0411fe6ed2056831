"""Finding the sequences in a session's output that must not reach a second terminal."""

import re

# Escape sequences that are removed before they reach the user's terminal. Most are queries, which
# the server has already answered, so the terminal must not answer them again. The rest switch the
# keyboard to an encoding that the server does not use, and in which the detach key would not be
# recognised.
HANDLED_BY_SERVER = re.compile(
    rb"""\x1b(?:
        \[ (?: [>=]?0?c | \??[\d;]+n | \??\d+\$p | >0?q | (?:1[1345689]|2[01])(?:;\d)?t
             | [?<>=][\d;]*u | [>?]4(?:;\d*)?m )
      | \] [\d;]+ (?:\?;[\d;]*)* \? (?:\x07|\x1b\\)
      | P [$+]q [^\x1b]* \x1b\\
      | Z
    )""",
    re.VERBOSE,
)
# Matches an escape sequence that is cut off by the end of a chunk of output.
_INCOMPLETE_ESCAPE = re.compile(rb"\x1b(?:\[[ -?]{0,64}|[\]P][ -~]{0,256}\x1b?|\()?\Z")


def split_incomplete(data: bytes) -> tuple[bytes, bytes]:
    """Split a chunk of output before an escape sequence that the next chunk has to complete."""
    unfinished = _INCOMPLETE_ESCAPE.search(data, max(len(data) - 300, 0))
    return (data[: unfinished.start()], unfinished[0]) if unfinished else (data, b"")
