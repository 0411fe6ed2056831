"""The TypeScript client, installed from its `npm pack` tarball outside the checkout."""

import json
import re
import shutil

import pytest

from tests.building import build_once
from tests.clients.driving import DRIVERS, run
from tests.clients.sdk_suite import Suite
from tests.harness import ROOT, need

PACKAGE = ROOT / "clients/typescript"
TSC = [PACKAGE / "node_modules/.bin/tsc", "--strict", "--skipLibCheck"]
TSC += ["--module", "nodenext", "--types", "node"]

# The first test may have to download the packages. One worker runs all the tests, so that the
# other workers do not stand idle while it builds.
pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("typescript")]


def build_project(project):
    """Make a project that has the packed client installed, and the driver beside it."""
    need("node")
    npm = need("npm")
    run(need("make"), "clients/typescript/node_modules/.package-lock.json", cwd=ROOT)
    run(npm, "pack", "--pack-destination", project, cwd=PACKAGE)
    [tarball] = project.iterdir()
    (project / "package.json").write_text('{"type": "module"}')
    run(npm, "install", "--prefer-offline", "--no-audit", tarball, cwd=project)
    shutil.copy(DRIVERS / "driver.mjs", project)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return build_once(tmp_path_factory, "typescript", build_project)


@pytest.fixture
def driver(project):
    return [need("node"), project / "driver.mjs"]


@pytest.fixture
def example(project):
    """Compiled against the tarball's declarations, as a user's code would be."""
    shutil.copy(PACKAGE / "examples/prompt.ts", project)
    run(*TSC, "prompt.ts", cwd=project)
    return [need("node"), project / "prompt.js"]


@pytest.fixture
def script(project, server, api):
    """Runs a module's text, and returns the JSON that it prints."""

    def script(text):
        command = need("node"), "--input-type=module", "--eval", text
        variables = {"PTYRPC_ADDRESS": server.address, "PTYRPC_OWNER": api.owner}
        return json.loads(run(*command, cwd=project, **variables))

    return script


class TestTypeScript(Suite):
    pass


def test_mistakes_of_plain_javascript_are_named(script, api):
    errors = script("""
        import { Client } from "ptyrpc";
        const client = new Client();
        const results = await Promise.allSettled([
          client.spawn("ls", { title: "no args" }),
          client.spawn("ls", [], { timeoutMs: NaN }),
          client.wait("pty_00000000", { pattern: /ready/ }),
          client.acknowledge("pty_00000000"),
          client.write("pty_00000000", { keys: "Enter" }),
          client.watch("pty_00000000", { literals: "ready" }).next(),
          client.get({ id: "pty_00000000" }),
          client.runToEnd("cat", [], { input: 42 }),
          client.runToEnd("cat", [], { maxOutputBytes: -1 }),
          client.run("pty_00000000", ["ls"]),
          client.waitAny("pty_00000000"),
        ]);
        console.log(JSON.stringify(results.map((result) => String(result.reason))));
    """)
    assert errors == [
        "TypeError: args must be an array of strings",
        "RangeError: timeoutMs must be a finite number, 0 or more, not NaN",
        "TypeError: pattern must be a string in RE2 syntax",
        "TypeError: ids must be an array of strings",
        "TypeError: keys must be an array of strings",
        "TypeError: literals must be an array of strings",
        "TypeError: id must be a string, such as session.id",
        "TypeError: input must be a string or a Uint8Array",
        "RangeError: maxOutputBytes must be 0 or more, not -1",
        "TypeError: script must be a string",
        "TypeError: targets must be an array",
    ]
    assert api.ids() == []


def test_each_unknown_option_is_warned_of_once(script):
    warnings = script("""
        import { Client } from "ptyrpc";
        const warnings = [];
        process.on("warning", ({ code, message }) => warnings.push(`${code} ${message}`));
        const client = new Client({ adress: "x", tls: { certificate: "x" } });
        const wait = { input_wanted: true, timeoutMs: 1 };
        const options = { cwd: "/", timeout: 5, pattern: "x", size: { cols: 9 }, wait };
        await client.spawn("true", [], { ...options, unset: undefined });
        const { id } = (await client.spawn("cat", [], options)).session;
        await client.write(id, Buffer.from("bytes are not options"));
        await client.write(id, { data: "x", text: "x" });
        await client.get(id, { constructor: 1 });
        await client.runToEnd("cat", [], { stdin: "text" });
        await client.permissions.listAsks({ all: true });
        console.log(JSON.stringify(warnings));
    """)
    assert [warning.removeprefix("PTYRPC_UNKNOWN_OPTION ptyrpc: ") for warning in warnings] == [
        'Client has no option "adress"',
        'Client has no option "tls.certificate"',
        'spawn has no option "cwd"; did you mean "workdir"?',
        'spawn has no option "timeout"; did you mean "timeoutMs"?',
        'spawn has no option "pattern"; did you mean "wait.pattern"?',
        'spawn has no option "size.cols"; did you mean "size.columns"?',
        'spawn has no option "wait.input_wanted"; did you mean "wait.inputWanted"?',
        'write has no option "data"',
        'get has no option "constructor"',
        'runToEnd has no option "stdin"; did you mean "input"?',
        'listAsks has no option "all"',
    ]


def test_the_readmes_snippets(project, server, api):
    """Each is compiled against the tarball's declarations, and run."""
    readme = (PACKAGE / "README.md").read_text()
    *snippets, _bare_stubs = re.findall(r"```ts\n(.*?)```", readme, re.DOTALL)
    files = [project / f"snippet{number}.ts" for number in range(len(snippets))]
    for file, snippet in zip(files, snippets, strict=True):
        file.write_text(snippet)
    run(*TSC, *files, cwd=project)
    variables = {"PTYRPC_ADDRESS": server.address, "PTYRPC_OWNER": api.owner}
    printed = [run(need("node"), file.with_suffix(".js"), **variables).split() for file in files]
    assert printed == [["42"], ["0", "a", "b"], ["1", "/tmp"], ["local"]]


def test_commonjs_can_require_the_package(project):
    code = 'console.log(require("ptyrpc").Client.name)'
    assert run(need("node"), "--input-type=commonjs", "--eval", code, cwd=project) == "Client\n"


def test_a_client_that_is_never_closed_lets_its_process_end(script):
    assert script("""
        import { Client } from "ptyrpc";
        const client = new Client();
        const { session } = await client.spawn("head", ["-n1"], { notifyOnExit: true });
        await client.write(session.id, "h");
        await client.write(session.id, Buffer.from("i\\n"));
        for await (const notice of client.notices()) {
          console.log(JSON.stringify([notice.lastLine, notice.session.totalBytes]));
          break;
        }
    """) == ["hi", 8]


def test_bare_stubs(script):
    assert (
        script("""
        import { credentials } from "@grpc/grpc-js";
        import { PtyServiceClient } from "ptyrpc/v1/pty_service";
        const stub = new PtyServiceClient(process.env.PTYRPC_ADDRESS, credentials.createInsecure());
        stub.getServerInfo({}, (_, info) => console.log(JSON.stringify(info.limits.outputBytes)));
    """)
        == 128 * 1024 * 1024
    )
