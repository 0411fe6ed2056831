"""The role `observer` reads every session, and changes nothing."""

import subprocess

from tests.access.configs import ONCE, asks, permissions, principal, reload
from tests.harness import PTYRPC, refused, seconds
from tests.service.test_control import take

AGENT, WATCHER = principal("agent"), principal("watcher", "observer")


def test_an_observer_sees_everything_and_leaves_the_notices_alone(serve):
    server = serve(AGENT + WATCHER)
    agent, watcher = server.api("task", "agent"), server.api("task", "watcher")
    session_id = agent.spawn("echo", "hello", notify_on_exit=True)
    assert (watcher.ids(), watcher.ids(all_owners=True)) == ([], [session_id])
    assert watcher.output(session_id)[0] == b"hello\r\n"
    assert watcher.GetServerInfo().roles == ["observer"]
    for fields in ({}, {"lease": seconds(1)}):
        with refused("ROLE_REQUIRED", "notices", "user"):
            next(watcher.Watch(notices=True, **fields))
    with refused("ROLE_REQUIRED"):
        watcher.Acknowledge(ids=[session_id])
    assert next(agent.Watch(notices=True)).exit.session.id == session_id


def test_a_user_that_observes_changes_only_its_own_sessions(serve):
    server = serve(AGENT + principal("lead", "user", "observer"))
    agent, lead = server.api("task", "agent"), server.api("task", "lead")
    theirs, own = agent.spawn("true", notify_on_exit=True), lead.spawn("cat")
    lead.finish(theirs)
    lead.Write(id=own, text="mine\n")
    lead.Acknowledge(ids=[theirs])
    lead.CloseOwner()
    with refused("ROLE_REQUIRED", "another principal's session", "admin"):
        lead.Kill(id=theirs, cleanup=True)
    assert lead.ids(all_owners=True) == [theirs]
    assert next(agent.Watch(notices=True)).exit.session.id == theirs


def test_an_observer_that_stops_reading_gets_a_gap_after_a_cleanup(serve):
    server = serve(AGENT + WATCHER)
    agent, watcher = server.api(token="agent"), server.api(token="watcher")
    session_id = agent.run("head -c 30000000 /dev/zero | tr '\\0' x", mode="MODE_PIPES").session.id
    watch = watcher.Watch(id=session_id)
    next(watch)
    agent.Kill(id=session_id, cleanup=True)
    assert [event.WhichOneof("event") for event in watch][-2:] == ["gap", "exit"]


def test_losing_the_role_ends_an_open_watch(serve):
    server = serve(AGENT + principal("lead", "user", "observer"))
    cat, lead = server.api(token="agent").spawn("cat"), server.api(token="lead")
    watch = lead.Watch(id=cat)
    watch.initial_metadata()
    reload(server, AGENT + principal("lead", "user"))
    with refused("BAD_CREDENTIALS"):
        next(watch)
    with refused("SESSION_NOT_FOUND"):
        lead.Get(id=cat)


def test_a_proxy_can_speak_for_an_observer(serve):
    watcher = WATCHER + 'certificate_names = ["spiffe://test/watcher"]\n'
    server = serve(AGENT + principal("envoy", "proxy") + watcher)
    cat = server.api(token="agent").spawn("cat")
    header = [("x-forwarded-client-cert", "URI=spiffe://test/watcher")]
    forwarded = server.api(token="envoy", metadata=header)
    assert forwarded.Get(id=cat).session.principal == "agent"
    with refused("ROLE_REQUIRED"):
        forwarded.Write(id=cat, text="x")


def test_a_token_can_be_made_for_an_observer(serve):
    command = [*PTYRPC, "token", "new", "watcher", "--role", "observer"]
    made = subprocess.run(command, capture_output=True, text=True, check=True)
    token = made.stderr.split("PTYRPC_TOKEN=")[1].split()[0]
    assert serve(made.stdout).api(token=token).GetServerInfo().roles == ["observer"]


def test_local_can_supervise_all_of_its_owners(serve):
    server = serve(permissions("allow spawn cat"))
    agent, person = server.api("task"), server.api("console")
    cat = agent.spawn("cat")
    assert person.ids(all_owners=True) == [cat]
    write = agent.Write.future(id=cat, text="agent\n")
    person.AnswerAsk(id=asks(person)[0].id, decision=ONCE)
    write.result()
    _stream, token = take(person, cat)
    person.Write(id=cat, text="person\n", control_token=token)
    agent.expect(cat, "person")
