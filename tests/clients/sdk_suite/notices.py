"""An SDK reports each session's exit once, and acknowledges the exit notice when it has."""

from tests.clients.sdk_suite.fixtures import Fixtures


def ended(api):
    """Run a session that leaves an exit notice, and return its id."""
    return api.run("echo bye", notify_on_exit=True).session.id


def pending(api):
    """Return the session ids of the owner's pending notices.

    The stream of notices never ends, so this adds one more as a marker and reads up to it.
    """
    marker, ids = ended(api), []
    watch = api.Watch(notices=True)
    while (session_id := next(watch).exit.session.id) != marker:
        ids.append(session_id)
    watch.cancel()
    api.Acknowledge(ids=[marker])
    return ids


class Notices(Fixtures):
    def test_a_notice_is_told_once(self, sdk, api):
        first = sdk.sh("echo first; exit 3", notify_on_exit=True)
        notices = sdk.Watch(notices=True)
        notice = next(notices).exit
        assert (notice.session.id, notice.session.exit.code) == (first, 3)
        assert notice.last_line == "first"
        second, third = ended(api), ended(api)
        assert next(notices).exit.session.id == second
        notices.leave()
        assert pending(api) == [third]

    def test_every_call_that_hands_over_an_end_acknowledges_it(self, sdk, api):
        sdk.sh("true", notify_on_exit=True, wait={})
        sdk.Write(id=sdk.sh("read x", notify_on_exit=True), text="\n", wait={})
        for method in (sdk.Wait, sdk.Read, sdk.Get, sdk.Kill):
            method(id=ended(api))
        list(sdk.Watch(id=ended(api)))
        sdk.Acknowledge(ids=[*(f"pty_{number:08x}" for number in range(1000)), ended(api)])
        assert pending(api) == []
        session_id = ended(api)
        sdk.GetScreen(id=session_id)
        assert pending(api) == [session_id]
        sdk.List()
        assert pending(api) == []

    def test_a_spawn_that_does_not_wait_leaves_the_notice(self, sdk, api):
        request = {"command": "true", "notify_on_exit": True, "request_id": "again"}
        session_id = sdk.Spawn(**request).session.id
        api.finish(session_id)
        assert sdk.Spawn(**request).session.HasField("exit")
        assert pending(api) == [session_id]

    def test_a_notice_in_flight_is_dropped_once_another_call_has_told_it(self, sdk, api):
        first, second, third = ended(api), ended(api), ended(api)
        notices = sdk.Watch(notices=True)
        assert next(notices).exit.session.id == first
        sdk.Get(id=second)
        assert next(notices).exit.session.id == third

    def test_closing_in_the_loops_body_acknowledges(self, sdk, api):
        session_id = ended(api)
        assert next(sdk.Watch(notices=True)).exit.session.id == session_id
        sdk.close()
        assert pending(api) == []

    def test_a_notice_outlives_a_process_that_dies_handling_it(self, sdk, api):
        session_id = ended(api)
        assert next(sdk.Watch(notices=True)).exit.session.id == session_id
        sdk.crash()
        assert pending(api) == [session_id]

    def test_notices_resume_after_a_crash_without_a_repeat(self, serve, connect):
        server = serve()
        notices = connect(server.address).Watch(notices=True)
        first = ended(server.api())
        assert next(notices).exit.session.id == first
        server.crash()
        notices.proceed()
        api = server.start().api()
        second = ended(api)
        assert next(notices).exit.session.id == second
        notices.leave()
        assert pending(api) == []

    def test_a_failed_acknowledgement_spares_the_result_and_is_sent_at_close(
        self, server, api, proxy_to, connect
    ):
        proxy = proxy_to({"": server})
        sdk = connect(proxy.address, owner=api.owner, retryMs=0)
        proxy.replies_to_lose["Acknowledge"] = 1
        assert sdk.Wait(id=ended(api)).result.text.strip() == "bye"
        assert proxy.count("Acknowledge") == 1
        sdk.close()
        assert proxy.count("Acknowledge") == 2
