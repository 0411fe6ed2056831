"""The snapshot in names.txt holds every public name, and may only grow."""

import pytest

from tests.release import names
from tests.release.names import SNAPSHOT, UPDATE_COMMAND, as_text, new_demands, promises
from tests.release.versions import TODAY

pytestmark = pytest.mark.xdist_group("release-names")


@pytest.fixture
def snapshot():
    return names.read_lines(SNAPSHOT)


@pytest.fixture(scope="module")
def today():
    return names.collect(TODAY)


@pytest.fixture
def released(release):
    return names.collect_released(release)


def fail_if_any(lines, problem):
    if lines:
        pytest.fail(f"{problem}:\n{as_text(lines)}", pytrace=False)


def test_today_has_every_name_in_the_snapshot(snapshot, today):
    fail_if_any(promises(snapshot) - today, "These public names are gone, and must come back")


def test_the_snapshot_has_every_name_of_today(snapshot, today):
    fail_if_any(today - snapshot, f"These names are new. Add them with `{UPDATE_COMMAND}`")


def test_the_snapshot_has_every_name_of_the_release(snapshot, released):
    assert {line.split()[0] for line in released} >= {"command", "config", "error", "mcp", "metric"}
    fail_if_any(promises(released) - snapshot, f"These released names must be in {SNAPSHOT.name}")


def test_today_requires_nothing_more_of_a_released_caller(released, today):
    fail_if_any(new_demands(released, today), "The release did not require these")


def test_only_something_new_may_have_a_new_required_part():
    old = {"mcp old", "mcp old a", "mcp old b", "mcp old b required", "config tls"}
    breaking = {"mcp old a required", "mcp old c required", "config tls.ca required"}
    harmless = {"mcp new", "mcp new a required", "config new", "config new.key required"}
    assert new_demands(old, old | breaking | harmless) == breaking


def test_the_snapshot_is_sorted(snapshot):
    assert SNAPSHOT.read_text() == as_text(snapshot), f"run `{UPDATE_COMMAND}`"
