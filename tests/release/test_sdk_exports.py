"""The TypeScript and Go SDKs export all that the release's did."""

import pytest

from tests.release.versions import TODAY

# The first test may have to download and compile the SDKs' dependencies.
pytestmark = [pytest.mark.xdist_group("release-clients"), pytest.mark.timeout(600)]


def exports(directory):
    return set((directory / "exports").read_text().splitlines())


def test_typescript_has_every_released_name_and_member(release):
    released = exports(release.typescript)
    assert {"Client.spawn", "SpawnOptions.workdir", "PtyrpcError.reason"} <= released
    assert sorted(released - exports(TODAY.typescript)) == []


def test_go_has_every_released_name_with_its_type(release):
    released = exports(release.go)
    assert {"NewClient(Options) (*Client, error)", "Options.Address string"} <= released
    assert sorted(released - exports(TODAY.go)) == []
