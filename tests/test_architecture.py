"""docs/architecture.md against the code that it describes."""

import re

from ptyrpc.server.methods import METHODS as ROWS
from ptyrpc.sessions.phases import TRANSITIONS
from tests.harness import METHODS, ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()


def test_every_method_of_the_api_has_a_row():
    assert {row.name for row in ROWS.values() if row.is_ours} == METHODS.keys()


def test_the_examples_are_the_servers_own_code():
    def squeezed(text):
        return " ".join(text.split())

    source = squeezed("".join(p.read_text() for p in ROOT.glob("src/ptyrpc/server/**/*.py")))
    examples = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert len(examples) > 3
    assert [example for example in examples if squeezed(example) not in source] == []


def test_every_file_that_is_named_exists():
    paths = re.findall(r"`((?:server|sessions|keeper|protocol)/[\w/.]+)`", PAGE)
    assert len(paths) > 8
    assert [path for path in paths if not (ROOT / "src/ptyrpc" / path).exists()] == []


def test_the_phases_have_the_transitions_that_are_listed():
    rows = re.findall(r"^\| `([A-Z]+)` \| [^|]+ \|([^|]*)\|$", PAGE, re.MULTILINE)
    assert {phase: set(re.findall(r"[A-Z]+", following)) for phase, following in rows} == {
        phase.name: {later.name for later in following} for phase, following in TRANSITIONS.items()
    }
