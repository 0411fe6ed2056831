"""Records on disk, with one JSON file for each.

Unlike in a database, a damaged file costs only one record, and deleting needs no free space.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

log = logging.getLogger(__name__)

T = TypeVar("T")


class JsonStore(Generic[T]):
    """A directory of records of one type, each stored under a key.

    The directory is created by the first save, so that a server can start on a full disk.
    """

    def __init__(self, path: Path, record_type: type[T]) -> None:
        self._path = path
        self._decoder = msgspec.json.Decoder(record_type)
        self._unsaved: dict[str, T] = {}

    def load(
        self, is_valid: Callable[[str, T], bool] = lambda key, record: True
    ) -> Iterator[tuple[str, T]]:
        """Yield each key and its record. A damaged file is logged, and renamed to `.damaged`."""
        for draft in self._path.glob("*.new"):
            with suppress(OSError):
                draft.unlink()
        for path in self._path.glob("*.json"):
            try:
                record = self._decoder.decode(path.read_bytes())
                if not is_valid(path.stem, record):
                    raise ValueError("it contains invalid values")
            except (OSError, ValueError, msgspec.DecodeError) as error:
                log.error("damaged record", extra={"path": str(path), "error": str(error)})
                with suppress(OSError):
                    path.replace(path.with_suffix(".damaged"))
            else:
                yield path.stem, record

    def save(self, key: str, record: T, *, sync: bool = False) -> None:
        self._path.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self._path / f"{key}.json", msgspec.json.encode(record), sync=sync)

    def save_eventually(self, key: str, record: T) -> bool:
        """Try to save a record, and say whether that worked. If not, `retry_saves` tries again."""
        self._unsaved[key] = record
        with suppress(OSError):
            self.save(key, record)
            del self._unsaved[key]
        return key not in self._unsaved

    def is_unsaved(self, key: str) -> bool:
        return key in self._unsaved

    def retry_saves(self) -> list[str]:
        """Try the failed saves again, and return the keys of those that have now worked."""
        saved = []
        for key, record in list(self._unsaved.items()):
            if not self.save_eventually(key, record):
                break
            saved.append(key)
        return saved

    def delete(self, key: str, *, sync: bool = False) -> None:
        self._unsaved.pop(key, None)
        (self._path / f"{key}.json").unlink(missing_ok=True)
        if sync:
            sync_path(self._path)


def write_atomically(path: Path, content: bytes, *, sync: bool = False) -> None:
    """Replace a file so that a reader finds the old content or the new, never a part."""
    draft = path.with_name(f"{path.name}.new")
    try:
        draft.write_bytes(content)
        if sync:
            sync_path(draft)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    if sync:
        sync_path(path.parent)


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
