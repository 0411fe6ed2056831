"""`ptyrpc policy check` decides as the server does."""

import os
import subprocess

from tests.access.configs import permissions
from tests.harness import PTYRPC, refused


def test_case_61_input_and_directories_get_the_servers_answer(serve, tmp_path):
    rules = ["allow * *", "deny input rm *", r"deny input *\xff*"]
    server = serve(permissions(*rules, f"deny external_directory {tmp_path.resolve()}"))
    api = server.api()

    def status(action, word):
        options = ["--config", server.config_file, "--action", action]
        command = [*PTYRPC, "policy", "check", *options, "--", word]
        return subprocess.run(command, capture_output=True).returncode

    cat = api.spawn("cat")
    for typed in (b"x\x15rm y", b"ls\r\n/bin/rm y\n", b"a\xff"):
        assert status("input", typed) == 4
        with refused("BLOCKED"):
            api.Write(id=cat, raw_bytes=typed)
    assert status("input", b"") == status("input", b"echo rm y\n") == 0
    assert api.Write(id=cat, raw_bytes=b"echo rm y\n").bytes_written == 10

    os.symlink(tmp_path, link := server.root / "link")
    assert status("external_directory", f"{link}/") == 4
    with refused("BLOCKED"):
        api.spawn("true", workdir=f"{link}/")
