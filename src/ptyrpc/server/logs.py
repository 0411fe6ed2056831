"""The server's own log: one JSON object a line, on stderr."""

import json
import logging
from datetime import UTC, datetime

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS},
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drop the error that gRPC logs when a caller hangs up just as its reply is being sent."""
    return not record.getMessage().startswith("ExecuteBatchError raised in core")


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    handler.addFilter(_is_worth_logging)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("ptyrpc").setLevel(logging.INFO)
    logging.raiseExceptions = False  # On a full disk or a closed pipe, log lines are just lost.
