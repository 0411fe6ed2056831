"""Each guarantee on each kind of machine: what works with no sandbox is stopped with one."""

import itertools
import json
import sys

import pytest

from ptyrpc.linux.landlock import landlock_abi
from ptyrpc.sandbox.guarantees import GUARANTEES
from ptyrpc.v1.session_pb2 import MODE_PIPES, MODE_PTY
from tests.harness import error_info, refused
from tests.sandbox.machines import ALLOW_ALL, PROGRAMS, Machine, MachineServer, profile
from tests.sandbox.targets import PROCESS_LIMIT, targets

MACHINES = [
    Machine(*cell) for cell in itertools.product((True, False), (2, 4, 6, None), (True, False))
]
LIMITS = {"extends": "workspace", "network": "none", "processes": PROCESS_LIMIT}
CONFIG = (
    ALLOW_ALL
    + profile("strict", **LIMITS, tolerate=[])
    + profile("tolerant", **LIMITS, tolerate=[*GUARANTEES])
)
# These are stopped even where the rest of their guarantee is missing.
ALWAYS_STOPPED = {
    "sockets": {"in the runtime directory", "abstract"},
    "signals": {"trace", "prlimit", "renice", "pin to a processor", "expose to the OOM killer"},
}


def expected_gaps(machine):
    abi = machine.abi or landlock_abi()
    is_missing = {
        "protect": not machine.namespaces,
        "sockets": machine.namespaces and abi < 9,
        "signals": abi < 6,
        "processes": machine.root or not machine.namespaces,
    }
    return [name for name in GUARANTEES if is_missing.get(name)]


@pytest.fixture(
    scope="module",
    params=[pytest.param(m, id=str(m), marks=pytest.mark.xdist_group(str(m))) for m in MACHINES],
)
def cell(request, older_kernel):
    server = MachineServer(CONFIG, request.param, older_kernel)
    try:
        yield server.start()
    finally:
        server.close()


@pytest.fixture(scope="module")
def outcomes(cell):
    """What worked, by the profile and the mode."""
    api, found = cell.api("outcomes"), {}
    victim = api.expect(api.sh("echo ready; exec cat"), "ready").session
    for sandbox, mode in itertools.product(("none", "tolerant"), (MODE_PTY, MODE_PIPES)):
        with targets(cell, victim) as aims:
            args = ("-IS", str(PROGRAMS / "attempts.py"), json.dumps(aims, default=str))
            env = {"XDG_RUNTIME_DIR": str(aims["runtime"])}
            session_id = api.spawn(sys.executable, *args, sandbox=sandbox, mode=mode, env=env)
            output, ended = api.output(session_id)
        assert ended.session.exit.code == 0, output
        assert ended.session.sandbox_gaps == (
            [] if sandbox == "none" else expected_gaps(cell.machine)
        )
        found[sandbox, mode] = json.loads(output)
    api.CloseOwner()
    return found


@pytest.mark.parametrize("guarantee", GUARANTEES)
def test_what_works_without_a_sandbox_is_stopped_in_one(cell, outcomes, guarantee):
    for mode in (MODE_PTY, MODE_PIPES):
        plain, confined = (outcomes[name, mode][guarantee] for name in ("none", "tolerant"))
        assert [attempt for attempt, worked in plain.items() if not worked] == []
        escapes = {attempt for attempt, worked in confined.items() if worked}
        if guarantee in expected_gaps(cell.machine):
            assert escapes, "the guarantee is reported missing, and yet it holds"
            escapes &= ALWAYS_STOPPED.get(guarantee, set())
        assert escapes == set()


def test_a_missing_guarantee_refuses_the_spawn(cell, outcomes):
    api, gaps = cell.api("strict"), expected_gaps(cell.machine)
    if not gaps:
        assert api.run("touch ran", sandbox="strict").session.sandbox_gaps == []
    else:
        with refused("SANDBOX_UNAVAILABLE", *gaps, "tolerate") as caught:
            api.sh("touch ran", sandbox="strict")
        assert error_info(caught.value).metadata["missing"] == ",".join(gaps)
    assert (cell.project / "ran").exists() == (not gaps)


def test_a_command_has_no_privileges_and_can_still_do_its_work(cell):
    script = """
        grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs)' /proc/self/status | cut -f2
        mkdir a b && echo true > a/script && chmod +x a/script && touch -d 2001-02-03 a/script
        mv a/script b && cp -p b/script "$TMPDIR" && "$TMPDIR/script" && date -r b/script +%F
    """
    result = cell.api("work").run(script, sandbox="tolerant")
    assert result.text.split() == ["0" * 16] * 4 + ["1", "2001-02-03"]
