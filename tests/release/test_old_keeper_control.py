"""A session that the release started can be controlled, and keeps a controller's password."""

import pytest

from tests.access.configs import permissions
from tests.access.test_audit import everything_written
from tests.access.test_control_rules import audited_input, type_keys
from tests.access.test_control_secrets import PASSWORD, assert_no_password
from tests.harness import SHELL, eventually, refused
from tests.release.servers import serving
from tests.release.versions import TODAY
from tests.service.test_control import LARGE, SMALL, take
from tests.service.test_control import release as release_control

pytestmark = pytest.mark.xdist_group("release-takeover")


def test_an_old_session_can_be_controlled(release):
    with serving(release, permissions("allow spawn *", "deny input *forbidden*")) as server:
        shell = server.api().prompt(*SHELL, size=SMALL)
        server.crash()
        api = server.start_as(TODAY).api()
        stream, token = take(api, shell)
        with refused("SESSION_CONTROLLED"):
            api.Write(id=shell, text="agent\n")
        with refused("BLOCKED"):
            api.Write(id=shell, text="forbidden\n", control_token=token)
        api.Resize(id=shell, size=LARGE, control_token=token)
        for number, read in enumerate(("read -s", "read -sn 99")):
            line = f"{read} -p 'Word:' p; echo ${{#p}} $(stty size)\r"
            fields = {"id": shell, "control_token": token, "request_id": str(number)}
            position = api.Write(text=line, wait={"pattern": "^Word:"}, **fields).position
            type_keys(api, shell, token, f"{PASSWORD}\r")
            api.expect(shell, "5 50 150", position)
            api.wait(shell, input_wanted=True)
        assert release_control(api, shell, stream).size == SMALL
        eventually(lambda: len(audited_input(server)) == 4)
        starts = sorted(line[:7] for line in audited_input(server))
        assert starts == ["<secret", "<secret", "read -s", "read -s"]
        assert_no_password(everything_written(server))
        # After a roll-back, the release reads the files that control has left.
        server.crash()
        assert server.start_as(release).api().Kill(id=shell).session.size == SMALL
