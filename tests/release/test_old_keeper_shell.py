"""A bash that the release has started is not a shell session, but the new waits work on it."""

import sys

import pytest

from ptyrpc.v1 import wait_pb2
from tests.harness import refused
from tests.release.servers import serving
from tests.release.versions import TODAY

pytestmark = pytest.mark.xdist_group("release-takeover")


def test_run_is_refused_and_ports_are_found(release):
    with serving(release, "") as server:
        session_id = server.api().spawn("bash", "--norc")
        server.crash()
        api = server.start_as(TODAY).api()
        with refused("NOT_A_SHELL"):
            api.Run(id=session_id, script="true")
        with refused("NOT_A_SHELL"):
            api.ListCommands(id=session_id)
        api.Write(id=session_id, text=f"{sys.executable} -m http.server 0 -b 127.0.0.1\n")
        result = api.WaitAny(targets=[{"id": session_id}], wait={"listening": True}).result
        assert (result.reason, len(result.ports)) == (wait_pb2.REASON_LISTENING, 1)
