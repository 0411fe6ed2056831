"""Reading a server's replies in a form that can be compared between versions."""

from itertools import takewhile

from google.protobuf.message import Message

# A watch of notices sends a heartbeat once it has sent all that are pending.
QUICK_HEARTBEAT = 'heartbeat = "20ms"'


def pending_notices(api):
    """The owner's exit notices, from a server that has QUICK_HEARTBEAT."""
    watch = api.Watch(notices=True)
    try:
        return [event.exit for event in takewhile(lambda event: event.HasField("exit"), watch)]
    finally:
        watch.cancel()


def next_ask(api):
    """Wait until a call is held for an approver, and return its ask."""
    watch = api.WatchAsks()
    try:
        return next(event.ask for event in watch if event.HasField("ask"))
    finally:
        watch.cancel()


def ending(session):
    return session.status, session.exit.cause, session.exit.code


def as_seen_by(version, value):
    """A message or a list of them as plain data, without the fields that this version lacks.

    A newer server may fill in new fields, which the release's clients do not see.
    """
    if isinstance(value, Message):
        return {
            field.name: as_seen_by(version, content)
            for field, content in value.ListFields()
            if field.full_name in version.proto_fields or not field.full_name.startswith("ptyrpc.")
        }
    if hasattr(value, "items"):
        return {key: as_seen_by(version, item) for key, item in value.items()}
    if isinstance(value, str | bytes | int | float):
        return value
    return [as_seen_by(version, item) for item in value]
