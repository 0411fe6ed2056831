"""An exit notice is delivered until it is acknowledged, and never after that."""

import pytest

from tests.durability.support import QUICK_HEARTBEAT, folder, noticed, notices, reboot
from tests.harness import refused


@pytest.mark.parametrize("cleanup", [False, True], ids=["session-kept", "session-removed"])
def test_a_late_watcher_gets_the_notice_each_time_until_it_is_acknowledged(serve, cleanup):
    server = serve(QUICK_HEARTBEAT)
    api = server.api()
    session = api.run("echo last words; exit 3", notify_on_exit=True).session
    if cleanup:
        api.Kill(id=session.id, cleanup=True)
        assert not folder(server, session.id).exists()
    (notice,) = notices(api)
    assert (notice.session, notice.session.exit.code) == (session, 3)
    assert notice.last_line == "last words"
    assert notices(api) == [notice]

    api = server.restart().api()
    server.api("another").Acknowledge(ids=[session.id])
    assert notices(api) == notices(api) == [notice]
    assert not notices(server.api("another"))
    api.Acknowledge(ids=[session.id])
    assert not notices(api)

    reboot(server)
    api = server.start().api()
    assert not notices(api)
    assert api.ids() == ([] if cleanup else [session.id])


def test_only_ends_that_the_owner_did_not_ask_for_leave_notices_in_order(serve):
    server = serve(QUICK_HEARTBEAT)
    api, closed = server.api(), server.api("closed")
    late = api.spawn("cat", notify_on_exit=True)
    api.Kill(id=api.spawn("cat", notify_on_exit=True))
    api.run("true")
    early = api.run("true", notify_on_exit=True).session.id
    api.Acknowledge(ids=[late])  # The session is still running, so this has no effect.
    api.Write(id=late, keys=["C-d"], wait={})
    closed.run("true", notify_on_exit=True)
    closed.spawn("cat", notify_on_exit=True)
    closed.CloseOwner()

    server.restart()
    assert noticed(server.api()) == [early, late]
    assert not noticed(server.api("closed"))
    with refused("OWNER_CLOSED"):
        server.api("closed").spawn("cat")


def test_a_crash_between_saving_a_notice_and_noting_that_gives_it_once(serve):
    server = serve(QUICK_HEARTBEAT)
    session_id = server.api().run("true", notify_on_exit=True).session.id
    server.crash()
    (folder(server, session_id) / "notice-owed").touch()
    api = server.start().api()
    assert noticed(api) == [session_id]
    api.Acknowledge(ids=[session_id])
    assert not noticed(server.restart().api())
