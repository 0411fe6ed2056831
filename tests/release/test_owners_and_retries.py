"""What today's server stores about owners and requests is safe with the released server."""

from ptyrpc.v1 import session_pb2 as pb
from tests.harness import seconds
from tests.release.servers import serving
from tests.release.versions import TODAY


def test_retries_kept_output_and_leases_outlast_an_upgrade_and_a_roll_back(release):
    fields = {"env": {"A": "1"}, "inherited_env": {"B": "2"}, "project": "/"}
    with serving(release, '[server]\non_stop = "keep"') as server:
        old = server.api("agent").spawn("cat", request_id="old", **fields)
        server.stop()

        api, closed = server.start_as(TODAY).api("agent"), server.api("closed")
        assert api.spawn("cat", request_id="old", **fields) == old
        assert api.spawn("cat", request_id="old", env=fields["env"]) == old
        new = api.spawn("cat", request_id="new", **fields)
        kept = closed.run("echo kept").session.id
        closed.CloseOwner(keep_output=True)
        stream = api.Watch(notices=True, lease=seconds(1))
        stream.initial_metadata()
        server.stop()

        api = server.start_as(release).api("agent")
        assert api.spawn("cat", request_id="new", **fields) == new
        assert server.api("closed").lines(kept) == ["kept"]
        server.stop()

        api = server.start_as(TODAY).api("agent")
        assert api.finish(old).session.exit.cause == pb.CAUSE_OWNER_CLOSED
