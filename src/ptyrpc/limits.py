"""Every limit: the fixed ones as constants, and those that the config sets in `Limits`."""

from dataclasses import dataclass

KIB = 1024
MIB = 1024 * KIB

# Spawn
COMMAND_BYTES = 4096
ARGUMENT_BYTES = 16_384
ARGUMENTS = 128
ALL_ARGUMENTS_BYTES = 65_536
WORKDIR_BYTES = 4096
TITLE_CHARACTERS = 500
DESCRIPTION_CHARACTERS = 2000
ENV_VARIABLES = 256
ENV_BYTES = 65_536
INHERITED_VARIABLES = 1024
INHERITED_BYTES = 256 * KIB
# Linux gives a program no variable longer than 128 KiB, which includes the = and the final NUL.
VARIABLE_BYTES = 128 * KIB - 2
LABELS = 32
LABEL_BYTES = 256
DEFAULT_ROWS, DEFAULT_COLUMNS = 40, 120
SCREEN_SIDE = 1000
SESSION_SECONDS = 2_147_483

# Names that callers choose
OWNER_BYTES = 128
REQUEST_ID_BYTES = 128

# Write
WRITE_BYTES = 65_536
KEYS = 256
UNREAD_INPUT_BYTES = 256 * KIB
CANONICAL_LINE_BYTES = 4095
REMEMBERED_WRITES = 1024

# Run
SCRIPT_BYTES = 65_536
SHELL_READY_SECONDS = 8
LISTED_COMMANDS = 1000

# Read
DEFAULT_READ_LINES = 500
READ_LINES = 2000
CONTEXT_LINES = 100
PATTERN_CHARACTERS = 500
LINE_CHARACTERS = 2000
MATCHED_LINE_CHARACTERS = MIB
SEARCH_SECONDS = 2.0

# Wait and Watch
LITERALS = 32
DEFAULT_WAIT_SECONDS = 30.0
WAIT_SECONDS = 3600
DEFAULT_TEXT_BYTES = 16 * KIB
TEXT_BYTES = MIB
OUTPUT_EVENT_BYTES = 512 * KIB
WAIT_TARGETS = 64
PORTS = 64
LEASE_SECONDS = 7 * 86_400

# List
DEFAULT_PAGE_SESSIONS = 100
PAGE_SESSIONS = 1000

# Asks
PENDING_ASKS = 32
PENDING_NETWORK_ASKS = 8
AUDITED_STDIN_CHARACTERS = 1024
AUDITED_SCRIPT_CHARACTERS = 1024
AUDITED_CONTROLLED_LINES = 256
# For the process that parses a long script, in processor time and in memory.
PARSE_SECONDS = 3
PARSE_MEMORY_BYTES = 256 * MIB
ANSWER_MESSAGE_BYTES = 1024
SAVED_PATTERNS = 32
REMEMBERED_PROJECTS = 256

# A sandbox's network. Connections through the proxy and to forwarded ports count alike.
SESSION_CONNECTIONS = 256
ALL_CONNECTIONS = 4096
PROXY_HEADER_BYTES = 64 * KIB
PROXY_IDLE_SECONDS = 30.0
CONNECT_SECONDS = 30.0
FORWARDED_PORTS = 64
REFUSED_CONNECTIONS = 32
REFUSAL_CAUSE_BYTES = 400

# One principal keeps at most this many each of ended sessions, notices, closed owners and leases.
KEPT_PER_PRINCIPAL = 1000

# A reply's lines or items may fill this much. With its session, the reply then stays under 2 MiB.
PAYLOAD_BYTES = 2 * MIB - 128 * KIB


@dataclass(frozen=True)
class Limits:
    sessions_per_owner: int
    running_sessions: int
    running_per_principal: int
    output_bytes: int
    retention: float
    total_output_bytes: int
    streams_per_principal: int
    searches: int
    spawns_per_minute: int
