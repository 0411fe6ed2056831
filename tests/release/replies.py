"""Reading a server's replies in a form that can be compared between versions."""

from google.protobuf.message import Message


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
