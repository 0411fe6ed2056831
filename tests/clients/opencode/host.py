"""The real OpenCode as a server, with a home and a network of its own."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

import grpc

from tests.clients.opencode import model
from tests.clients.opencode.namespace import Namespace
from tests.harness import ROOT, Api, eventually, need

PORT = 4096
PATIENCE = 90
CONFIG = {
    "share": "disabled",
    "snapshot": False,
    "model": "scripted/usual",
    "enabled_providers": ["scripted"],
    "provider": {
        "scripted": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"http://127.0.0.1:{model.PORT}/v1"},
            "models": {"usual": {}, "other": {"variants": {"deep": {"reasoningEffort": "high"}}}},
        }
    },
    "agent": {
        "careful": {"permission": {"pty_spawn": "ask", "pty_kill": "deny"}},
        "runner": {"permission": {"pty_spawn": "ask", "pty_run": "allow"}},
    },
}


class OpenCode:
    """No ptyrpc server runs at first, so the plugin's `ptyrpc mcp` has to start the local one."""

    def __init__(self):
        command = [need("opencode"), "serve", "--port", str(PORT), "--print-logs"]
        unshare = need("unshare")
        self.home = Path(tempfile.mkdtemp(prefix="ptyrpc-")).resolve()
        # As in a fresh clone, the plugin has no packages installed.
        self.plugin = shutil.copytree(
            ROOT / "clients/opencode",
            self.home / "clone/clients/opencode",
            ignore=shutil.ignore_patterns("node_modules"),
        )
        self.env = {
            "HOME": str(self.home),
            "XDG_RUNTIME_DIR": str(self.home),
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "LANG": "C.UTF-8",
            "OPENCODE_CONFIG_CONTENT": json.dumps(CONFIG),
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            # Before it loads any plugin, OpenCode installs a package, and would retry offline.
            "npm_config_offline": "true",
        }
        self.log_file = self.home / "log"
        with self.log_file.open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._namespace = Namespace(unshare, command, cwd=self.home, env=self.env, **streams)
        self.process = self._namespace.process
        self.model = model.Model(self._namespace.socket())
        self._channel = grpc.insecure_channel(f"unix:{self.home}/ptyrpc/ptyrpc.sock")

    def await_log(self, words):
        eventually(lambda: words in self.log_file.read_text(), PATIENCE)

    def project(self, name, plugin=None):
        """Make a directory whose config is the one line that sets the plugin up."""
        directory = self.home / name
        directory.mkdir()
        config = {"plugin": [plugin or str(self.plugin)]}
        (directory / "opencode.json").write_text(json.dumps(config))
        return Project(self, directory)

    def api(self, owner=None):
        """A client of the local ptyrpc server."""
        return Api(self._channel, owner)

    def request(self, method, path, body=None):
        with closing(HTTPConnection("127.0.0.1", PORT)) as connection:
            connection.sock = self._namespace.socket()
            connection.sock.settimeout(PATIENCE)
            connection.sock.connect(("127.0.0.1", PORT))
            headers = {"content-type": "application/json"}
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            content = response.read()
        assert response.status < 300, content
        return json.loads(content or "null")

    def processes(self):
        """The command line of every live process that stems from this OpenCode, by its pid."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"HOME={self.home}".encode() in (process / "environ").read_bytes().split(b"\0"):
                    found[int(process.name)] = (process / "cmdline").read_text().split("\0")
        return found

    def pids_with(self, *words):
        return [pid for pid, argv in self.processes().items() if set(words) <= set(argv)]

    def quit(self):
        self.process.terminate()
        self.process.wait(PATIENCE)

    def close(self):
        """Stop OpenCode and then the local server, and fail if a process is left behind."""
        try:
            self._channel.close()
            self.model.close()
            self._namespace.close()
            self.quit()
            eventually(lambda: not self.pids_with("mcp"))
            stop = [sys.executable, "-m", "ptyrpc", "stop"]
            subprocess.run(stop, env=self.env, capture_output=True, timeout=PATIENCE)
            eventually(lambda: not self.processes())
        finally:
            for pid in self.processes():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            print(self.log_file.read_text())
            shutil.rmtree(self.home)


class Project:
    def __init__(self, opencode, directory):
        self.opencode, self.directory = opencode, directory

    def request(self, method, path, body=None):
        return self.opencode.request(method, f"{path}?directory={quote(str(self.directory))}", body)

    def chat(self, **options):
        """Start a conversation, and return it once the model has been asked to answer."""
        # With a title, OpenCode does not ask the model for one.
        chat = Chat(self, self.request("POST", "/session", {"title": "a test"})["id"])
        chat.prompt("Begin.", **options)
        return chat

    def mcp_pid(self):
        [pid] = self.opencode.pids_with("mcp", str(self.directory))
        return pid


class Chat:
    """A conversation, in which the test is both the user and the model."""

    def __init__(self, project, session_id):
        self.project, self.id = project, session_id
        self.asked = None  # The model's newest request.

    def request(self, method, path="", body=None):
        return self.project.request(method, f"/session/{self.id}{path}", body)

    def prompt(self, text, **options):
        parts = [{"type": "text", "text": text}]
        self.request("POST", "/prompt_async", {"parts": parts, **options})
        assert text in self.hear()

    def hear(self):
        """Wait until the model is asked to go on, and return the message that it must answer."""
        self.asked = self.project.opencode.model.requests[self.id].get(timeout=PATIENCE)
        return self.asked.last

    def call(self, tool, **arguments):
        self.asked.call(tool, arguments)
        return self.hear()

    def start_job(self, script):
        """Start a shell script that waits for its `Job.release` before it runs."""
        gate = Path(tempfile.mkdtemp(dir=self.project.directory)) / "gate"
        os.mkfifo(gate)
        args = ["-c", f'read go < "$0"; {script}', str(gate)]
        names = {"title": "job", "description": "a test"}
        result = self.call("pty_spawn", command="sh", args=args, wait_seconds=0, **names)
        return Job(self.project.opencode, re.search(r"pty_[0-9a-f]{8}", result)[0], gate)

    def end_turn(self):
        self.asked.say("Done.")
        self.await_idle()

    def await_idle(self):
        eventually(lambda: self.id not in self.project.request("GET", "/session/status"), PATIENCE)

    def user_messages(self):
        messages = self.request("GET", "/message")
        return [message for message in messages if message["info"]["role"] == "user"]

    def mentions(self, job):
        """How many of the messages in the user's role mention this job."""
        return sum(job.id in json.dumps(message) for message in self.user_messages())


class Job:
    def __init__(self, opencode, session_id, gate):
        self.id, self._gate = session_id, gate
        [session] = [s for s in opencode.api().List(all_owners=True).sessions if s.id == session_id]
        self.api = opencode.api(session.owner)

    def release(self):
        self._gate.write_text("\n")

    def await_end(self):
        return self.api.finish(self.id).session
