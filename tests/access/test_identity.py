"""Authentication and roles: which callers may use which methods and sessions."""

import asyncio
import subprocess
from contextlib import ExitStack

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from ptyrpc.server import methods
from tests.access.configs import ONCE, asks, permissions, principal, reload, spawning
from tests.certificates import Authority
from tests.harness import METHODS, Api, Server, error_info, refused

PEOPLE = (
    principal("alice")
    + principal("bob")
    + principal("judge", "approver")
    + principal("root", "admin")
    + principal("watcher", "observer")
    + principal("lead", "user", "observer")
)
ON_A_SESSION = {
    "Write": {"text": "\n"},
    "Read": {},
    "Wait": {"wait": {"input_wanted": True}},
    "WaitAny": {"wait": {"input_wanted": True}},
    "Run": {"script": "true"},
    "ListCommands": {},
    "Watch": {},
    "Get": {},
    "Resize": {"size": {"rows": 5}},
    "Signal": {"signal": "WINCH"},
    "GetScreen": {},
    "TakeControl": {},
    "Kill": {},
}
OBSERVING = ("List", "Get", "Read", "Wait", "Watch", "GetScreen", "ListCommands")
OTHER_FIELDS = {
    "Spawn": {"command": "true", "description": "a test"},
    "AnswerAsk": {"id": "ask_00000000", "decision": ONCE},
}


def fields_for(method, session_id):
    if method not in ON_A_SESSION:
        return OTHER_FIELDS.get(method, {})
    target = {"targets": [{"id": session_id}]} if method == "WaitAny" else {"id": session_id}
    return target | ON_A_SESSION[method]


def outcome(api, method, **fields):
    try:
        reply = getattr(api, method)(**fields)
        if METHODS[method].server_streaming:
            next(reply)
            reply.cancel()
    except grpc.RpcError as error:
        return error_info(error).reason
    return "OK"


def expected(caller, method):
    service = METHODS[method].containing_service.name
    if caller in ("nobody", "a wrong token"):
        return "BAD_CREDENTIALS"
    if method == "GetServerInfo":
        return "OK"
    if "observer" in caller and method in OBSERVING:
        return "OK"
    if caller == "an observer" or ("observer" in caller and method in ON_A_SESSION):
        return "ROLE_REQUIRED"
    if (caller, method) == ("another owner", "TakeControl"):
        return "OK"
    needed = {"PermissionService": "an approver", "AdminService": "an admin"}.get(service)
    if caller != needed if needed else caller == "an approver":
        return "ROLE_REQUIRED"
    if method in ON_A_SESSION and caller in ("another principal", "another owner"):
        return "SESSION_NOT_FOUND"
    return "ASK_NOT_FOUND" if method == "AnswerAsk" else "OK"


CALLERS = {
    "nobody": {"owner": "work"},
    "a wrong token": {"owner": "work", "token": "mallory"},
    "another principal": {"owner": "work", "token": "bob"},
    "another owner": {"owner": "play", "token": "alice"},
    "an approver": {"owner": "work", "token": "judge"},
    "an observer": {"owner": "work", "token": "watcher"},
    "a user and observer": {"owner": "work", "token": "lead"},
    "an admin": {"owner": "work", "token": "root"},
    "the owner": {"owner": "work", "token": "alice"},
}


@pytest.mark.parametrize("caller", CALLERS)
def test_each_method_as_each_kind_of_caller(serve, caller):
    server = serve(PEOPLE + '[server]\nheartbeat = "20ms"')
    alice, api = server.api("work", "alice"), server.api(**CALLERS[caller])
    session_id = alice.spawn("bash", shell=True)
    last = ["Kill", "CloseOwner", "Drain"]
    outcomes = {}
    for method in [*(name for name in METHODS if name not in last), *last]:
        outcomes[method] = outcome(api, method, **fields_for(method, session_id))
    assert outcomes == {method: expected(caller, method) for method in METHODS}
    if caller not in ("the owner", "an admin"):
        assert not alice.Get(id=session_id).session.HasField("exit")


def test_list_shows_what_the_caller_may_see(serve):
    server = serve(PEOPLE)
    work, play, bobs = (
        server.api(owner, token).spawn("cat")
        for owner, token in (("work", "alice"), ("play", "alice"), ("work", "bob"))
    )
    alice, admin = server.api("work", "alice"), server.api(token="root")
    assert (alice.ids(), alice.ids(all_owners=True)) == ([work], [work, play])
    assert (admin.ids(), admin.ids(all_owners=True)) == ([], [work, play, bobs])
    with refused("SESSION_NOT_FOUND") as theirs:
        alice.Get(id=bobs)
    with refused("SESSION_NOT_FOUND") as absent:
        alice.Get(id="pty_00000000")
    assert theirs.value.details().replace(bobs, "pty_00000000") == absent.value.details()


def test_health_is_open_and_reflection_is_not(serve):
    channel = serve(PEOPLE).channel()
    check = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert check.status == check.SERVING
    with refused("BAD_CREDENTIALS"):
        ProtoReflectionDescriptorDatabase(channel).get_services()


def test_nobody_answers_their_own_ask(serve):
    both = principal("a", "user", "approver") + principal("b", "user", "approver")
    server = serve(permissions("ask spawn *") + both)
    a, b = server.api(token="a"), server.api(token="b")
    call = spawning(a, "true")
    (ask,) = asks(a)
    with refused("ROLE_REQUIRED", "its own"):
        a.AnswerAsk(id=ask.id, decision=ONCE)
    b.AnswerAsk(id=ask.id, decision=ONCE)
    assert call.result().session.principal == "a"


def test_a_principals_rules_come_after_the_global_ones(serve):
    people = principal("a", rules=["allow spawn true"]) + principal("b")
    server = serve(permissions("deny spawn *") + people)
    server.api(token="a").spawn("true")
    with refused("BLOCKED"):
        server.api(token="b").spawn("true")


def test_a_reload_revokes_a_token_and_its_open_streams(serve):
    server = serve(PEOPLE, listen="127.0.0.1:0")
    alice = server.api(token="alice")
    watch = alice.Watch(notices=True)
    watch.initial_metadata()
    reload(server, principal("bob") + principal("carol"))
    for attempt in (lambda: next(watch), alice.List):
        with refused("BAD_CREDENTIALS"):
            attempt()
    assert server.api(token="carol").GetServerInfo().principal == "carol"
    assert "no principals" in reload(server, "[server]")["error"]
    with refused("BAD_CREDENTIALS"):
        server.api().List()


def test_tcp_needs_principals_or_the_flag(make_server):
    server = make_server(listen="127.0.0.1:0")
    refusal = subprocess.run(server.command(), env=server.env, capture_output=True, text=True)
    assert (refusal.returncode, "--insecure" in refusal.stderr) == (1, True)
    server.args.append("--insecure")
    info = server.start().api().GetServerInfo()
    assert (info.principal, info.roles) == ("local", ["user", "approver"])


class TestMutualTls:
    CONFIG = (
        '[tls]\ncert = "cert.pem"\nkey = "key.pem"\nclient_ca = "ca.pem"\n'
        '[[principals]]\nname = "mesh"\ncertificate_names = ["spiffe://test/agent"]\n'
        '[[principals]]\nname = "host"\ncertificate_names = ["CI.example.com"]\n'
    ) + principal("alice")

    @staticmethod
    def install(server, authority):
        key, cert = authority.issue("127.0.0.1")
        for name, pem in (("key", key), ("cert", cert), ("ca", authority.pem)):
            (server.root / f"{name}.pem").write_bytes(pem)

    @staticmethod
    def who(server, authority, identity=(None, None), token=None):
        credentials = grpc.ssl_channel_credentials(authority.pem, *identity)
        options = [("grpc.use_local_subchannel_pool", 1)]
        with grpc.secure_channel(server.address, credentials, options) as channel:
            try:
                return Api(channel, token=token).GetServerInfo().principal
            except grpc.RpcError as error:
                return error.code().name

    @pytest.fixture
    def secured(self, make_server):
        server, authority = make_server(self.CONFIG, listen="127.0.0.1:0"), Authority()
        self.install(server, authority)
        return server.start(), authority

    def test_a_certificate_proves_its_principal(self, secured):
        server, authority = secured
        agent = authority.issue("spiffe://test/agent")
        for identity, token, result in (
            (agent, None, "mesh"),
            (authority.issue("other.example.com", "ci.example.com"), None, "host"),
            (authority.issue("spiffe://test/agent2"), None, "UNAUTHENTICATED"),
            (authority.issue("x.test", common_name="ci.example.com"), None, "UNAUTHENTICATED"),
            (agent, "alice", "alice"),
            (agent, "wrong", "UNAUTHENTICATED"),
            (Authority("stranger").issue("spiffe://test/agent"), None, "UNAVAILABLE"),
            ((None, None), "alice", "UNAVAILABLE"),
        ):
            assert self.who(server, authority, identity, token) == result

    def test_rotated_files_are_taken_up_and_half_a_rotation_is_not(self, secured):
        server, old = secured
        new = Authority("next authority")
        (server.root / "key.pem").write_bytes(new.issue("127.0.0.1")[0])
        assert self.who(server, old, old.issue("ci.example.com")) == "host"
        assert server.logged("keeping the old certificate")
        self.install(server, new)
        assert self.who(server, new, new.issue("ci.example.com")) == "host"
        assert self.who(server, new, old.issue("ci.example.com")) == "UNAVAILABLE"


def test_every_method_passes_every_interceptor_and_an_unlisted_one_is_refused(monkeypatch):
    from ptyrpc.server.app import App
    from ptyrpc.server.interceptors.base import Interceptor
    from ptyrpc.server.settings import Settings
    from ptyrpc.sessions.launcher_client import LauncherClient
    from ptyrpc.sessions.store.state_dir import StateDir

    passed = {}
    for layer in Interceptor.__subclasses__():

        async def around(self, request, call, proceed, original=layer.around):
            passed.setdefault(call.method.name, []).append(
                type(self).__name__.removesuffix("Interceptor")
            )
            return await original(self, request, call, proceed)

        monkeypatch.setattr(layer, "around", around)

    def call_everything(api):
        session_id = api.spawn("bash", shell=True)
        passed.clear()
        for method in sorted(METHODS, key=lambda name: name in ("Kill", "CloseOwner", "Drain")):
            outcome(api, method, **fields_for(method, session_id))
        layers = ["Errors", "Identity", "Retries", "Validation", "Quota", "Permission"]
        assert passed == dict.fromkeys(METHODS, layers)
        monkeypatch.delitem(methods.METHODS, "/ptyrpc.v1.PtyService/List")
        with refused("ROLE_REQUIRED", "no required role"):
            api.List()

    async def serve_in_this_process(place):
        (state_dir := StateDir(place.state_dir)).claim()
        launcher = LauncherClient(state_dir.scratch)
        server = App(Settings(place.config_file), state_dir, launcher, ExitStack()).server
        server.add_insecure_port(place.address)
        await server.start()
        try:
            await asyncio.to_thread(call_everything, place.api(token="all"))
        finally:
            await server.stop(None)
            launcher.close(10)

    place = Server(principal("all", "admin", "approver") + '[server]\nheartbeat = "20ms"')
    try:
        asyncio.run(serve_in_this_process(place))
    finally:
        place.close()
