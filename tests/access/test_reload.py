"""The Reload method, and who may reload or drain a server."""

import pytest

from tests.access.configs import permissions, principal
from tests.harness import refused, seconds

DENY_CAT = permissions("allow * *", "deny spawn cat")


def test_reload_applies_the_rules_and_names_the_keys_that_need_a_restart(serve):
    server = serve('[limits]\nsearches = 2\nretention = "1h"')
    api = server.api()
    assert not api.Reload().needs_restart
    server.config_file.write_text(f'[limits]\nsearches = 3\nretention = "60m"\n{DENY_CAT}')
    reloaded = api.Reload()
    assert reloaded.config_file == str(server.config_file)
    assert reloaded.needs_restart == ["limits.searches"]
    with refused("BLOCKED"):
        api.spawn("cat")
    entry = next(entry for entry in server.audit() if entry["action"] == "reload")
    assert (entry["principal"], entry["by"]) == ("local", "role")


@pytest.mark.parametrize(
    ("config", "cause"),
    [("[permisions]", "permisions"), ("rules = [", "config.toml"), ("", "empty")],
)
def test_a_bad_config_is_explained_and_changes_nothing(serve, config, cause):
    server = serve(DENY_CAT)
    server.config_file.write_text(config)
    with refused("BAD_CONFIG", cause, "stay in force"):
        server.api().Reload()
    with refused("BLOCKED"):
        server.api().spawn("cat")


def test_an_admin_who_revokes_their_own_token_still_gets_the_reply(serve):
    server = serve(principal("old", "admin") + principal("local"))
    with refused("ROLE_REQUIRED", "admin"):
        server.api(token="local").Reload()
    server.config_file.write_text(principal("new", "admin"))
    assert server.api(token="old").Reload().config_file
    with refused("BAD_CREDENTIALS"):
        server.api(token="old").Reload()


def test_with_no_principals_the_unix_socket_may_drain_and_tcp_may_not(serve):
    tcp = serve(listen="127.0.0.1:0", args=["--insecure"]).api()
    for method in (tcp.Drain, tcp.Reload):
        with refused("ROLE_REQUIRED", "admin"):
            method()
    server = serve()
    api = server.api()
    session_id = api.spawn("cat")
    assert api.Drain(timeout=seconds(60)).running_sessions == 1
    api.Kill(id=session_id)
    assert server.process.wait(30) == 0


def test_server_info_gives_the_pid_and_the_project(server, api):
    info = api.GetServerInfo()
    assert (info.pid, info.project) == (server.process.pid, str(server.project))
