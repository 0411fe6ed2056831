"""A keeper from the release ignores the modified forms of keys, and types the usual ones."""

import pytest

from tests.release.servers import serving
from tests.release.versions import TODAY
from tests.service.test_write import dumped, hex_dump

pytestmark = pytest.mark.xdist_group("release-takeover")


def test_an_old_keeper_types_a_modified_key_as_it_always_did(release):
    with serving(release, "") as server:
        session_id = hex_dump(server.api(), 2, r"printf '\033[>4;2m'; ")
        server.crash()
        api = server.start_as(TODAY).api()
        api.Write(id=session_id, keys=["S-Enter", "C-c"])
        assert dumped(api, session_id) == b"\r\x03"
