"""Which connections the proxy allows, and how it reports those that it refuses."""

import textwrap

import pytest

from ptyrpc import limits
from tests.access.configs import ALWAYS, ONCE
from tests.harness import eventually
from tests.network.support import CONFIG, LOOPBACK_CONFIG, run, start, the_ask


def test_an_allowed_connection_is_audited(server, api, origin):
    result = run(api, f"curl -sS {origin.url(host='ORIGIN.test.')}")
    assert (result.text, result.denials) == ("hello\n", [])
    assert server.decisions(result.session.id) == [
        (f"origin.test:{origin.port}", "allow", "rule:permissions.rules[4]")
    ]


@pytest.mark.parametrize("options", ["", "--proxytunnel"])
def test_a_denied_connection_is_403_and_is_explained(server, api, origin, options):
    destination = f"denied.test:{origin.port}"
    result = run(api, f"curl -si {options} http://{destination}/")
    assert result.text.startswith("HTTP/1.1 403 ")
    assert "is denied by permissions.rules[8]" in result.text.splitlines()[0]
    assert result.denials == [destination]
    (refused,) = result.session.refused_connections
    assert refused.destination == destination
    assert "permissions.rules[8]" in refused.cause
    assert refused.time.ToDatetime() > result.session.create_time.ToDatetime()
    assert server.decisions(result.session.id) == [
        (destination, "deny", "rule:permissions.rules[8]")
    ]
    assert not origin.requests
    assert "lookup denied.test" not in server.resolver_log()


def test_a_wait_lists_only_its_own_denials(api):
    shell = api.prompt("sh", sandbox="workspace")
    for port, denials in ((1, ["denied.test:1"]), (2, ["denied.test:2"]), (1, ["denied.test:1"])):
        typed = f"curl -s http://denied.test:{port}/; echo over\n"
        assert api.type(shell, typed, pattern="^over").denials == denials
    result = api.type(shell, "echo over\n", pattern="^(. )?over")
    assert result.denials == []
    kept = [each.destination for each in result.session.refused_connections]
    assert kept == ["denied.test:2", "denied.test:1"]


def test_only_the_latest_refusals_are_kept_and_a_notice_has_them(api):
    result = run(api, "curl -s 'http://denied.test:[1-40]/'", notify_on_exit=True)
    latest = [f"denied.test:{port}" for port in range(41 - limits.REFUSED_CONNECTIONS, 41)]
    assert result.denials == latest
    notice = next(event.exit for event in api.Watch(notices=True) if event.HasField("exit"))
    assert [each.destination for each in notice.session.refused_connections] == latest


def test_a_wildcard_does_not_allow_an_inner_address(server, api, origin):
    names = "loopback private link-local unique-local link-local6 mapped nat64"
    hosts = [f"{name}.test" for name in names.split()] + ["127.0.0.1"]
    urls = " ".join(origin.url(host=host) for host in hosts)
    result = run(api, f"curl -s {urls} {origin.url(host='[::ffff:127.0.0.1]')}")
    assert result.text.count("names its host without a wildcard") == len(hosts) + 1
    assert result.denials == [f"{host}:{origin.port}" for host in hosts]
    denied = [by for _, decision, by in server.decisions(result.session.id) if decision == "deny"]
    assert denied == ["address"] * (len(hosts) + 1)
    assert not origin.requests
    assert not [line for line in server.resolver_log() if line.startswith("stopped")]


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_an_approver_can_open_a_loopback_port_but_not_with_a_wildcard(serve, origin, host):
    api = serve("").api(owner="work")
    destination, script = f"{host}:{origin.port}", f"curl -s {origin.url(host=host)}"
    for decision in (ONCE, ALWAYS):
        session_id = start(api, script)
        ask = the_ask(api)
        assert ask.resources == [destination]
        api.AnswerAsk(id=ask.id, decision=decision)
        assert api.finish(session_id).text == "hello\n"
    assert run(api, script).text == "hello\n"

    api.RevokeApproval(id=api.ListApprovals().approvals[0].id)
    session_id = start(api, script)
    api.AnswerAsk(id=the_ask(api).id, decision=ALWAYS, save=["*"])
    api.finish(session_id)
    assert "without a wildcard" in run(api, script).text


def test_the_address_that_was_checked_is_the_one_that_is_used(server, api, origin):
    assert run(api, f"curl -sS {origin.url(host='rebinding.test')}").text == "hello\n"
    assert server.resolver_log().count("lookup rebinding.test") == 1


def test_the_next_address_is_tried_if_one_fails(api, origin):
    assert run(api, f"curl -sS {origin.url(host='two.test')}").text == "hello\n"


def test_an_approver_allows_one_connection_and_rejects_the_next(server, api, origin):
    url = origin.url(host="asked.test")
    session_id = start(api, f"curl -s {url}; curl -s {url}")
    ask = the_ask(api)
    assert (ask.action, ask.resources) == ("network", [f"asked.test:{origin.port}"])
    assert (ask.session_id, origin.requests) == (session_id, [])
    api.AnswerAsk(id=ask.id, decision="DECISION_ONCE")
    api.expect(session_id, "hello")
    api.AnswerAsk(id=the_ask(api).id, decision="DECISION_REJECT", message="use the mirror\r\nA: b")
    result = api.finish(session_id)
    assert result.text.endswith("saying: use the mirror\\r\\nA: b\n")
    assert len(origin.requests) == 1
    decisions = [decision for _, decision, _ in server.decisions(session_id)]
    assert decisions == ["ask", "allow", "ask", "deny"]


def test_connections_that_wait_together_share_one_ask(server, api, origin):
    url = origin.url("/hello?[1-12]", host="asked.test")
    session_id = start(api, f"curl -sZ --no-progress-meter --parallel-immediate '{url}'")
    eventually(lambda: len(server.decisions(session_id)) == 12)
    api.AnswerAsk(id=the_ask(api).id, decision="DECISION_ONCE")
    assert api.finish(session_id).text == "hello\n" * 12


@pytest.mark.parametrize("then", ["exit", "echo over; exec sleep 100"])
def test_a_client_that_gives_up_withdraws_its_ask(server, api, then):
    script = f"curl -s -m 1 http://unnamed.invalid/; {then}"
    session_id = start(api, script)
    api.wait(session_id, pattern="over")
    (refused,) = eventually(lambda: api.Get(id=session_id).session.refused_connections)
    assert refused.destination == "unnamed.invalid:80"
    assert "before an approver answered" in refused.cause
    eventually(lambda: not api.ListAsks().asks)
    assert [decision for _, decision, _ in server.decisions(session_id)] == ["ask", "withdrawn"]
    assert "lookup unnamed.invalid" not in server.resolver_log()


def test_the_hook_decides_each_connection(serve, origin, tmp_path):
    hook = """
        def evaluate(call):
            if call.action == "network" and call.resources[0].startswith("origin."):
                call.effect, call.message = "deny", f"not from {call.sandbox}"
            elif call.action == "network":
                call.effect = "allow"
    """
    (tmp_path / "hooks.py").write_text(textwrap.dedent(hook))
    api = serve(f'[hooks]\nevaluate = "{tmp_path}/hooks.py:evaluate"\n{CONFIG}').api()
    lines = run(api, f"curl -s {origin.url()} {origin.url(host='asked.test')}").text.splitlines()
    assert lines[0].endswith("not from workspace")
    assert lines[1:] == ["hello"]


def test_no_rule_opens_the_servers_own_port(serve, origin):
    server = serve(LOOPBACK_CONFIG, args=["--listen", "127.0.0.1:0", "--insecure"])
    port = server.banner[1].strip().rpartition(":")[2]
    urls = f"http://127.0.0.1:{port}/ http://origin.test:{port}/ {origin.url(host='127.0.0.1')}"
    lines = run(server.api(), f"curl -s {urls}").text.splitlines()
    assert ["belongs to this ptyrpc server" in line for line in lines] == [True, True, False]
    assert lines[2] == "hello"


def test_the_servers_own_proxy_is_used_and_its_password_stays_outside(serve, origin):
    proxy = f"http://me:s%40cret@127.0.0.1:{origin.port}"
    server = serve(env={"http_proxy": proxy, "HTTPS_PROXY": proxy, "no_proxy": "origin.test"})
    api = server.api()
    # The server cannot look up `unknown.test`, and leaves that to its proxy.
    script = f"curl -s http://unknown.test/hello {origin.url()}; curl -sp unknown.test:81/hello"
    assert run(api, script).text == "hello\n" * 3
    assert origin.request_lines == [
        "GET http://unknown.test/hello HTTP/1.1",
        "GET /hello HTTP/1.1",
        "CONNECT unknown.test:81 HTTP/1.1",
        "GET /hello HTTP/1.1",
    ]
    sent = [headers["Proxy-Authorization"] for _, headers in origin.requests]
    assert sent == ["Basic bWU6c0BjcmV0", None] * 2
    assert run(api, "curl -siX TRACE http://unknown.test/").text.startswith("HTTP/1.1 405 ")
    assert len(origin.requests) == 4

    server.config_file.write_text(CONFIG.replace("two.test", "forbidden.test"))
    api.Reload()
    result = run(api, "env; curl -sip http://forbidden.test:81/ http://private.test/")
    assert "the server's own proxy gave status 407" in result.text
    assert result.denials == ["private.test:80"]
    assert "cret" not in result.text
    assert "bWU6" not in result.text
