import itertools
import os

import pytest

pytest.register_assert_rewrite("tests.durability.support")


class Gate:
    """A command that runs `gate.wait` stops there until the test calls `open`."""

    def __init__(self, path):
        os.mkfifo(path)
        self._path = path
        self.wait = f"read gate <{path}"

    def open(self):
        self._path.write_text("\n")


@pytest.fixture
def make_gate(tmp_path):
    numbers = itertools.count()
    return lambda: Gate(tmp_path / f"gate{next(numbers)}")


@pytest.fixture
def gate(make_gate):
    return make_gate()
