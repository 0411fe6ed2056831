"""What a host's plugin uses: named conversations, their news, and their digests."""

from ptyrpc.v1 import session_pb2
from tests.harness import eventually, is_alive
from tests.mcp.host import Agent, api_of, session_named


def test_conversations_cannot_reach_each_others_sessions(host, agent):
    session_id, _ = agent.sh("cat")
    for other in (host.agent(), Agent(host)):
        assert session_id not in other("list")
        assert "SESSION_NOT_FOUND" in other("kill", id=session_id, fails=True)
    error = host.answer(Agent(host, "a\nb").start("list"))["error"]
    assert "conversation's name" in error["message"]


def test_news_is_given_once(agent, server):
    jobs = [agent.sh(f"read x; echo boom {code}; exit {code}")[0] for code in (1, 2)]
    api = api_of(server, jobs[0])
    for job in jobs:
        api.type(job, "\n", pattern="never")
    text = ""
    while text.count("Exit notice") < 2:
        text += agent.news()
    assert all(words in text for words in ("not the user", *jobs, "boom 1", "exited 2"))
    assert agent.ask("take_news") == {"text": ""}
    assert "Exit notice" not in agent("screen", id=jobs[0])


def test_an_end_that_a_result_has_told_is_no_news(agent):
    agent.sh("exit 1")
    session_id, _ = agent.sh("cat")
    agent("kill", id=session_id)
    assert agent.ask("take_news") == {"text": ""}


def test_a_watch_tells_of_its_first_match_once(agent, server):
    session_id, _ = agent.sh("stty -echo; echo ready; cat")
    api = api_of(server, session_id)
    assert "watching" in agent("watch", id=session_id, pattern="^(ready|error)")
    assert "is watched for" in agent.ask("digest")["text"]
    api.type(session_id, "fine\nerror one\nerror two\n")
    text = agent.news()
    assert ("Watch notice" in text, "error one" in text, "error two" in text) == (True, True, False)
    assert "is watched for" not in agent.ask("digest")["text"]
    assert "No watch is needed" in agent("watch", id=session_id, pattern="two")

    for number in range(16):
        agent("watch", id=session_id, pattern=f"never {number}")
    assert "limit" in agent("watch", id=session_id, pattern="one too many", fails=True)


def test_the_digest_lists_running_and_finished_sessions_and_uses_up_no_news(host, agent, server):
    assert host.agent().ask("digest") == {"text": ""}
    running, _ = agent.spawn("cat", title="the server")
    job, _ = agent.sh("read x; exit 4", title="the build")
    api_of(server, job).type(job, "\n", pattern="never")
    digest = agent.ask("digest")["text"]
    assert f"{running} (the server): running" in digest
    assert f"{job} (the build): exited 4" in digest
    assert job in agent.news()


def test_closing_a_conversation_ends_its_sessions_only(host, agent, api):
    deleted = host.agent()
    ended, kept = deleted.sh("cat")[0], agent.sh("cat")[0]
    deleted.ask("close_conversation")
    session = session_named(api, ended)
    assert (session.exit.cause, is_alive(session.pid)) == (session_pb2.CAUSE_OWNER_CLOSED, False)
    assert session_named(api, kept).status == session_pb2.STATUS_RUNNING


def test_idle_conversations_do_not_use_up_the_servers_streams(serve, make_host):
    server = serve()
    host = make_host("--address", server.address)
    busy, finished = host.agent(), host.agent()
    job, old = busy.sh("read x; exit 5")[0], finished.sh("echo kept")[0]
    for _ in range(30):
        host.agent()("list")
    # Sixteen recent conversations, the one with a running session, and the default one.
    eventually(lambda: server.api().GetServerInfo().usage.streams == 18)
    api_of(server, job).Write(id=job, text="\n")
    assert "exited 5" in busy.news()
    assert "kept" in finished("read", id=old)
