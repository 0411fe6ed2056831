"""What differs on a server that a client command started, and making room for a new session."""

import sys

import pytest

from ptyrpc.server.settings import Settings
from tests.access.configs import permissions, principal, reload, spawning

SERVE_ON_DEMAND = """
import pathlib, sys
from ptyrpc.server.entry import serve
from ptyrpc.server.settings import Settings
config, address, state = sys.argv[1:]
serve(Settings(pathlib.Path(config), [address], pathlib.Path(state), on_demand=True))
"""


def session_limits(limits):
    return limits.sessions_per_owner, limits.running_sessions, limits.running_per_principal


def test_an_on_demand_server_is_roomy_and_takes_the_callers_project(make_server):
    server = make_server()
    places = [server.config_file, server.address, server.state_dir]
    server.command = lambda: [sys.executable, "-c", SERVE_ON_DEMAND, *places]
    api = server.start().api()
    assert session_limits(api.GetServerInfo().limits) == (100, 100, 100)
    result = api.run("echo $PATH; pwd", project=str(server.home))
    assert result.text == f"{server.env['PATH']}\n{server.home}\n"
    reload(server, permissions("allow spawn *"))
    assert session_limits(api.GetServerInfo().limits) == (100, 100, 100)
    reload(server, principal("a") + principal("b"))
    assert session_limits(server.api(token="a").GetServerInfo().limits) == (100, 100, 10)


def test_with_no_principals_one_key_raises_the_running_sessions(serve):
    server = serve("[limits]\nrunning_sessions = 60")
    assert session_limits(server.api().GetServerInfo().limits) == (5, 60, 60)
    reload(server, principal("a"))
    assert session_limits(server.api(token="a").GetServerInfo().limits) == (5, 60, 25)


@pytest.mark.parametrize(
    ("on_demand", "config", "limits", "from_caller"),
    [
        (False, "", (5, 25, 25), False),
        (False, "server.project_from_caller = true", (5, 25, 25), True),
        (True, "limits = { sessions_per_owner = 5, running_sessions = 25 }", (5, 25, 25), True),
        (True, "limits.running_per_principal = 7", (100, 100, 7), True),
        (True, "server.project_from_caller = false", (100, 100, 100), False),
        (True, 'server.project = "."', (100, 100, 100), False),
        (True, 'server = { project = ".", project_from_caller = true }', (100, 100, 100), True),
    ],
)
def test_the_config_wins_over_either_kind_of_default(
    tmp_path, on_demand, config, limits, from_caller
):
    (file := tmp_path / "config.toml").write_text(config)
    settings = Settings(file, on_demand=on_demand)
    assert session_limits(settings.config.limits_in_force(on_demand=on_demand)) == limits
    assert settings.project_from_caller is from_caller


def test_a_spawn_names_the_sessions_that_it_evicts_and_so_does_its_retry(api):
    running = api.spawn("cat")
    replies = [spawning(api, "true", wait={}).result() for _ in range(4)]
    assert [reply.evicted for reply in replies] == [[]] * 4
    ended = [reply.session.id for reply in replies]
    for _ in range(2):
        reply = spawning(api, "true", request_id="r", wait={}).result()
        assert reply.evicted == ended[:1]
    racing = [call.result() for call in [spawning(api, "cat") for _ in range(3)]]
    assert sorted(gone for each in racing for gone in each.evicted) == sorted(ended[1:])
    assert set(api.ids()) == {running, reply.session.id, *(each.session.id for each in racing)}
