"""The config's `[sandbox]` table, and `ptyrpc sandbox check`."""

import json
import subprocess

import pytest

from ptyrpc.config.loading import load_config
from ptyrpc.errors import StartupError
from ptyrpc.sandbox.built_in import BUILT_IN
from tests.access.configs import permissions, principal
from tests.harness import PTYRPC

BUILD = "[sandbox.profiles.build]\n"
GUARANTEES = ["files", "protect", "server", "network", "sockets", "signals", "processes"]


def load(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    return load_config(tmp_path / "config.toml")


def test_a_profile_starts_from_nothing_or_from_a_built_in(tmp_path):
    text = (
        BUILD + '[sandbox.profiles.more]\nextends = "workspace"\nwrite = ["~/out"]\ntolerate = []'
    )
    profiles = load(tmp_path, text).profiles().by_name
    build, more = profiles["build"], profiles["more"]
    assert (build.write, build.hide, build.network, build.tolerate) == ((), (), "none", ())
    assert (more.write, more.network, more.tolerate) == (("{project}", "~/out"), "rules", ())
    assert more.hide == BUILT_IN["workspace"].hide


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('sandbox = "workspace"', "write [sandbox], and then default"),
        ('[sandbox]\ndefault = "readonly"', '"readonly" is not one of read-only, workspace, none'),
        ('[sandbox]\ndefault = ""', 'sandbox.default: "" is not one of'),
        (principal("ci") + 'sandbox = "x"', 'principals[0].sandbox: "x" is not one of'),
        ("[sandbox.profile.build]", "unknown key sandbox.profile; did you mean profiles?"),
        ("[sandbox.profiles.workspace]", 'give it extends = "workspace"'),
        ("[sandbox.profiles.None]", "that name is built in"),
        ('[sandbox.profiles."a b"]', "a name must be"),
        ("[sandbox.profiles]\nbuild = 1", "sandbox.profiles.build: expected `object`"),
        (BUILD + "writes = []", "unknown key sandbox.profiles.build.writes; did you mean write?"),
        (BUILD + 'write = "~/out"', "sandbox.profiles.build.write: expected `array`"),
        (BUILD + 'network = "all"', "build.network: 'all' is not one of none, rules, open"),
        (BUILD + 'tolerate = ["signal"]', "tolerate[0]: 'signal' is not one of files, protect"),
        (BUILD + 'extends = "build"', "is not one of read-only, workspace"),
        (BUILD + "processes = 0", "build.processes: expected `int` >= 1"),
        (BUILD + 'hide = [".env"]', 'hide[0]: ".env" must start with /, ~/ or {project}/'),
        (BUILD + 'hide = ["$HOME/.ssh"]', "must start with"),
        (BUILD + 'hide = ["~.ssh"]', "must start with"),
        (BUILD + 'hide = [""]', "must start with"),
        (BUILD + 'hide = ["~/.ssh "]', "white space"),
        (BUILD + 'hide = ["{project}/*.pem"]', "has a wildcard"),
        (BUILD + 'write = ["/out/{project}"]', "has a variable"),
        (permissions("deny network https://a.example"), "rules[0].resource: "),
        (BUILD + 'write = ["/a\\u0000"]', "is not a path"),
        (BUILD + f"write = {['/a'] * 257}", "has 257 paths, and the limit is 256"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(StartupError) as caught:
        load(tmp_path, text)
    assert message in str(caught.value)


def check(server, *args):
    command = [*PTYRPC, "sandbox", "check", "--config", server.config_file, *args]
    return subprocess.run(
        command, cwd=server.project, env=server.env, capture_output=True, text=True
    )


def test_check_reports_what_a_server_then_does(serve):
    server = serve()
    report = json.loads(check(server, "--json").stdout)
    assert (report["profile"], report["project"]) == ("workspace", str(server.project))
    assert (report["tier"], report["usable"]) == ("namespaces", True)
    statuses = {row["name"]: row["status"] for row in report["guarantees"]}
    assert list(statuses) == GUARANTEES
    tolerated = [name for name, status in statuses.items() if status == "tolerated"]
    assert server.api().run("true", sandbox="workspace").session.sandbox_gaps == tolerated


def test_check_gives_the_remedy_for_a_missing_guarantee(make_server):
    config = '[server]\nlisten = ["127.0.0.1:0"]\n[sandbox]\ndefault = "build"\n'
    server = make_server(config + BUILD + 'network = "open"')
    done = check(server)
    assert done.returncode == 1
    assert ["server", "missing"] in [line.split()[:2] for line in done.stdout.splitlines()]
    assert "Remedy: add a principal" in done.stdout
    unknown = check(server, "biuld")
    assert unknown.returncode == 2
    assert "read-only, workspace, build" in unknown.stderr
