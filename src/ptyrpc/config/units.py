"""Spans of time and sizes, given as plain numbers or as text with a unit."""

import re

_NUMBER = r"(\d+(?:_\d+)*(?:\.\d+)?|\.\d+)"
_SPAN_PART = re.compile(rf"{_NUMBER}\s*([a-z]*)\s*", re.ASCII)
_SECONDS = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}
_LONGEST_SPAN = 100 * 365 * 86_400
_SIZE = re.compile(rf"{_NUMBER}\s*(?:([kmgt])(ib|i|b)|b|bytes)?", re.ASCII)


def parse_seconds(value: object) -> float:
    """Parse a span such as `90`, `"90s"`, `"1.5 min"` or `"1h30m"`."""
    seconds = _as_number(value)
    if seconds is None and isinstance(value, str):
        text = " ".join(value.lower().split())
        parts = _SPAN_PART.findall(text)
        if len(parts) == 1 and not parts[0][1]:
            parts = [(parts[0][0], "s")]
        if parts and not _SPAN_PART.sub("", text) and all(unit in _SECONDS for _, unit in parts):
            seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if seconds is None or not 0 < seconds <= _LONGEST_SPAN:
        raise ValueError(
            f'{value!r} is not a duration above zero, such as 90, "90s", "5m" or "1h30m"'
        )
    return seconds


def parse_bytes(value: object) -> int:
    """Parse a size such as `1048576`, `"128MiB"` or `"2 GB"`. `"128M"` is refused as ambiguous."""
    size = _as_number(value)
    if isinstance(value, str) and (match := _SIZE.fullmatch(" ".join(value.lower().split()))):
        number, prefix, kind = match.groups()
        power = "kmgt".index(prefix) + 1 if prefix else 0
        size = float(number) * (1000 if kind == "b" else 1024) ** power
    if size is None or not 1 <= size < 2**62:
        raise ValueError(f'{value!r} is not a size above zero, such as 65536, "128MiB" or "2GB"')
    return int(size)


def _as_number(value: object) -> float | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None
