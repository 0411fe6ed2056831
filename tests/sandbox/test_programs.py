"""A terminal, and the programs that people run on it, behave in a sandbox as they do outside.

tests/profiles runs everyday programs under `workspace`, so here those run only without namespaces.
"""

import os
import subprocess
import sys

import pytest

from ptyrpc.v1 import wait_pb2
from ptyrpc.v1.session_pb2 import MODE_PIPES
from tests.harness import eventually, is_alive, need, seconds

GIT = "git -c user.name=a -c user.email=a@example.com"


def test_job_control_and_ctrl_c(either):
    api, shell = either.api, either.shell()
    api.type(shell, "sh -c 'echo started $((6 * 7)); exec cat'\n", pattern="started 42")
    api.type(shell, keys=["C-z"], pattern="Stopped")
    assert api.type(shell, "fg\n").reason == wait_pb2.REASON_INPUT_WANTED
    api.type(shell, keys=["C-c"], pattern=r"[$#] $")
    assert "status 130" in api.type(shell, "echo status $?\n", pattern=r"status \d+").text


def test_death_by_a_signal_is_reported(either):
    session_id = either.api.prompt("cat", sandbox="work")
    either.api.Write(id=session_id, keys=["C-c"])
    assert either.api.finish(session_id).session.exit.signal == "SIGINT"


def test_a_password_prompt_and_a_resize_are_seen(either):
    program = "import getpass, os; getpass.getpass(); print(*os.get_terminal_size())"
    session_id = either.api.spawn(sys.executable, "-ISc", program, sandbox="work")
    asked = either.api.wait(session_id, input_wanted=True)
    assert (asked.reason, asked.secret) == (wait_pb2.REASON_INPUT_WANTED, True)
    either.api.Resize(id=session_id, size={"rows": 11, "columns": 77})
    either.api.Write(id=session_id, text="secret\n")
    assert either.api.finish(session_id).text.endswith("77 11\n")


def test_the_terminal_and_the_streams_can_be_opened_by_name(either):
    script = "echo a >$(tty); echo b >/dev/tty; echo c >/dev/stderr; cat <(echo d) /dev/null"
    assert either.run(f"bash -c '{script}'") == "a\nb\nc\nd\n"
    assert either.run("cat /dev/stdin; echo e >/dev/stdout", mode=MODE_PIPES) == "e\n"


def test_kill_ends_the_whole_tree(weak):
    session_id = weak.api.sh("(setsid sleep 1000 & echo pid $! started); cat", sandbox="work")
    pid = int(weak.api.expect(session_id, r"pid \d+ ").text.split()[1])
    assert is_alive(pid)
    weak.api.Kill(id=session_id)
    eventually(lambda: not is_alive(pid))


def test_an_inner_terminal_works(either):
    program = """
        import os, pty
        pid, master = pty.fork()
        if pid == 0:
            os.execlp("sh", "sh", "-c", "test -t 0 && printf inner >/dev/tty; read line")
        print(os.read(master, 100).decode())
        os.write(master, b"\\n")
        assert os.wait()[1] == 0
    """
    assert either.python(program) == "inner\n"


def test_reading_an_inner_terminal_with_the_outer_ones_number_is_not_wanting_input(strong):
    program = """if True:
        import os
        while os.fstat(inner := os.openpty()[1]).st_rdev != os.fstat(0).st_rdev:
            pass
        print("reading", flush=True)
        os.read(inner, 1)
    """
    session_id = strong.api.spawn(sys.executable, "-ISc", program, sandbox="work")
    strong.api.expect(session_id, "reading")
    result = strong.api.wait(session_id, input_wanted=True, timeout=seconds(0.3))
    assert result.reason == wait_pb2.REASON_WAIT_EXPIRED


def test_asyncio_with_a_subprocess_a_thread_and_a_unix_socket(either):
    program = """
        import asyncio, os
        async def main():
            path = os.environ["TMPDIR"] + "/s"
            await asyncio.start_unix_server(lambda _, writer: writer.write(b"socket\\n"), path)
            reader, _ = await asyncio.open_unix_connection(path)
            child = await asyncio.create_subprocess_exec("echo", "child", stdout=-1)
            lines = await reader.readline(), (await child.communicate())[0]
            await asyncio.to_thread(print, *b"".join(lines).decode().split())
        asyncio.run(main())
    """
    assert either.python(program) == "socket child\n"


def test_multiprocessing(weak):
    program = """
        import multiprocessing
        from multiprocessing.shared_memory import SharedMemory
        if __name__ == "__main__":
            for method in ("fork", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(abs, [-1, -2]))
            with multiprocessing.Manager() as manager:
                print(manager.list([3]))
            (made := SharedMemory(create=True, size=1)).buf[0] = ord("x")
            print(bytes((again := SharedMemory(made.name)).buf))
            made.unlink()
    """
    assert weak.python(program) == "[1, 2]\n[1, 2]\n[3]\nb'x'\n"


def test_git_commits_and_nothing_is_left_in_the_project(weak):
    def entries():
        return {path.name for path in (*weak.project.iterdir(), *weak.project.glob(".git/*"))}

    subprocess.run([need("git"), "init", "-q", weak.project], check=True)
    before = entries()
    during = weak.run(f"echo a >a; git add a; {GIT} commit -qm one; ls -A | cat")
    assert during.split() == [".git", "a"]
    assert entries() - before == {"a", "index", "logs", "COMMIT_EDITMSG"}


def test_gcc_builds_a_program_that_runs(weak):
    (weak.project / "a.c").write_text('#include <stdio.h>\nint main(void) { puts("built"); }\n')
    assert weak.run(f"{need('gcc')} a.c -o a; ./a") == "built\n"


def test_vim_edits_a_file(weak):
    (file := weak.project / "note").write_text("old\n")
    file.chmod(0o640)
    session_id = weak.api.prompt(need("vim"), "-u", "NONE", "note", sandbox="work")
    weak.api.Write(id=session_id, text="Cnew\x1b:wq\r")
    assert weak.api.finish(session_id).session.exit.code == 0
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new\n", 0o640)
    assert os.listdir(weak.project) == ["note"]


def test_tar_restores_modes_times_and_links(either):
    script = """
        mkdir -p a/d; touch -d 2001-02-03 a/d/f; chmod 751 a/d/f; ln -s d/f a/l
        touch -h -d 2002-03-04 a/l; tar cf a.tar a; rm -r a; tar xpf a.tar
        stat -c '%a %.10y' a/d/f a/l
    """
    assert either.run(script) == "751 2001-02-03\n777 2002-03-04\n"


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_run_in_a_shell(weak, shell):
    api = weak.api
    session_id = api.spawn(need(shell), shell=True, sandbox="work")
    result = api.Run(id=session_id, script="touch inside && echo done; touch ../outside").result
    assert (result.reason, result.command.exit_code) == (wait_pb2.REASON_COMMAND_DONE, 1)
    assert result.text.startswith("done\ntouch: ")
    assert not (weak.server.root / "outside").exists()
