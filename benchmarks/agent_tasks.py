"""The tasks of the agent benchmark. Each makes the tool calls that a sensible agent would make.

A task takes what it needs, such as a port or a line number, from the results that it is given. It
then checks that it has reached its goal, so a result that leaves out too much fails the benchmark.
"""

import re
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tests.mcp.host import Agent, output_of

Task = Callable[[Agent, Path], None]

_GIT = "git -c user.name=bench -c user.email=bench@example.com"
_MODULES, _BROKEN_MODULE = 120, 70
_MAKEFILE = """\
CFLAGS = -std=c11 -O0 -g -Wall -Wextra -Wshadow -Wconversion -fno-common -D_FORTIFY_SOURCE=0 -I.
app: $(patsubst %.c,%.o,$(sort $(wildcard *.c)))
\t$(CC) -o $@ $^
"""
_PRICES = """\
def total(prices):
    result = 0
    for name, price in prices.items():
        result += price
    return result


print(total({"tea": 3, "milk": 2, "bread": "4"}))
"""
_DOWNLOADS = """\
from rich.progress import Progress

with Progress(auto_refresh=False) as progress:
    bars = [progress.add_task(name, total=200) for name in ("base", "runtime", "app")]
    for _ in range(200):
        for bar in bars:
            progress.advance(bar)
        progress.refresh()
print("3 layers are ready")
"""


def dev_server(agent: Agent, project: Path) -> None:
    """Start a web server on a free port, fetch a page, look at the server's log, and stop it."""
    (project / "index.html").write_text("<h1>Shop</h1>\n")
    command = ("-m", "http.server", "--bind", "127.0.0.1", "0")
    server, text = agent.spawn(sys.executable, *command, listening=True)
    host, port = _find(r"listening on ([\d.]+):(\d+)", text)
    assert output_of(agent.run(f"curl -s --noproxy '*' http://{host}:{port}/")) == "<h1>Shop</h1>"
    assert '"GET / HTTP/1.1" 200' in agent("wait", id=server, pattern=r"GET .* \d{3} ")
    agent("kill", id=server)
    with socket.socket() as probe:
        assert probe.connect_ex((host, int(port))), "the server is still listening"


def failing_build(agent: Agent, project: Path) -> None:
    """Find the one error in the middle of a long build, mend it, and build again."""
    (project / "Makefile").write_text(_MAKEFILE)
    (project / "main.c").write_text("int part70(void);\nint main(void) { return part70(); }\n")
    for number in range(_MODULES):
        end = "" if number == _BROKEN_MODULE else ";"
        source = f"int part{number}(void) {{\n  return {number}{end}\n}}\n"
        (project / f"part{number:03}.c").write_text(source)
    text = agent.run("make -k")
    [shell] = _find(r"^(\S+): exit code 2", text)
    if "error:" not in text:
        text = agent("read", id=shell, pattern="error", context=2)
    file, line = _find(r"(\w+\.c):(\d+):\d+: error: expected .;.", text)
    assert "exit code 0" in agent.run(f"sed -i '{line}s/$/;/' {file} && make")
    assert subprocess.call([project / "app"]) == _BROKEN_MODULE


def debugger(agent: Agent, project: Path) -> None:
    """Run a script in pdb until it fails, find the bad value, and leave."""
    (project / "prices.py").write_text(_PRICES)
    pdb, _ = agent.spawn(sys.executable, "-m", "pdb", "prices.py")
    assert "TypeError" in agent.write(pdb, "continue")
    assert "result += price" in agent.write(pdb, "list")
    assert "('bread', '4')" in agent.write(pdb, "p name, price")
    assert "killed" in agent("kill", id=pdb)


def prompt(agent: Agent, project: Path) -> None:
    """Stage one of two changes, by answering the questions of `git add -p`."""
    lines = [f"setting{number} = {number}\n" for number in range(30)]
    (project / "settings.py").write_text("".join(lines))
    _shell(f"git init -q && git add . && {_GIT} commit -qm start", project)
    (project / "settings.py").write_text("".join(["debug = True\n", *lines, "retries = 3\n"]))
    text = agent.run("git add -p")
    [shell] = _find(r"^(\S+): waiting for input", text)
    for _ in range(2):
        assert "Stage this hunk" in text
        text = agent.write(shell, "y" if "+retries" in text else "n")
    assert "exit code 0" in text
    staged = _shell("git diff --cached", project)
    assert ("+retries" in staged, "+debug" in staged) == (True, False)


def shell_commands(agent: Agent, project: Path) -> None:
    """Make and commit a small package. Later commands rely on the directory and the variables."""
    # Each step is a script, its exit code, and a text that its output must contain.
    steps = [
        ("mkdir -p shop/src shop/tests", 0, ""),
        ("cd shop", 0, ""),
        ("git init -q -b main", 0, ""),
        ("git config user.name bench && git config user.email bench@example.com", 0, ""),
        (f"{sys.executable} -m venv --without-pip .venv", 0, ""),
        ("source .venv/bin/activate", 0, ""),
        ("command -v python", 0, "shop/.venv/bin/python"),
        ("export PYTHONPATH=src PYTHONDONTWRITEBYTECODE=1", 0, ""),
        ("echo .venv > .gitignore", 0, ""),
        ("cat > src/cart.py <<'EOF'\ndef total(prices):\n    return max(prices)\nEOF", 0, ""),
        ("echo 'import cart; assert cart.total([1, 2]) == 3' > tests/check.py", 0, ""),
        ("ls src tests", 0, "cart.py"),
        ("git status --short", 0, "?? src/"),
        ("git add .", 0, ""),
        ("git commit -m 'Add a cart'", 0, "3 files changed"),
        ("python tests/check.py", 1, "AssertionError"),
        ("grep -rn 'def total' src", 0, "src/cart.py:1:"),
        ("cat src/cart.py", 0, "return max(prices)"),
        ("git switch -c fix", 0, "fix"),
        ("sed -i s/max/sum/ src/cart.py", 0, ""),
        ("git diff", 0, "+    return sum(prices)"),
        ("python tests/check.py", 0, ""),
        ("grep -r max src", 1, ""),
        ("git commit -am 'Add the prices up'", 0, "1 file changed"),
        ("git switch main", 0, "main"),
        ("git merge fix", 0, "Fast-forward"),
        ("git branch -d fix", 0, "Deleted branch fix"),
        ("git log --oneline", 0, "Add the prices up"),
        ("wc -l src/*.py tests/*.py", 0, "3 total"),
        ("git status", 0, "working tree clean"),
    ]
    for script, code, expected in steps:
        text = agent.run(script)
        assert (f"exit code {code}" in text, expected in output_of(text)) == (True, True), text
    assert "sum(prices)" in _shell("git show main:src/cart.py", project / "shop")


def progress_display(agent: Agent, project: Path) -> None:
    """Run a program that redraws three progress bars 200 times, and see that each has finished."""
    (project / "download.py").write_text(_DOWNLOADS)
    text = agent.run(f"{sys.executable} download.py")
    assert ("exit code 0" in text, text.count("100%"), "ready" in text) == (True, 3, True), text


def editor(agent: Agent, project: Path) -> None:
    """Open a file in vim, find a setting, change it, and save the file."""
    lines = [f"option{number} = {number}\n" for number in range(100)]
    lines[60] = "workers = 1\n"
    (path := project / "app.toml").write_text("".join(lines))
    vim, text = agent.spawn("vim", "--clean", path.name)
    assert "option0 = 0" in text
    assert "workers = 1" in agent.write(vim, "/workers")
    assert "workers = 8" in agent.write(vim, "$r8", keys=[])
    assert "exited 0" in agent.write(vim, ":wq")
    assert path.read_text() == "".join(lines).replace("workers = 1", "workers = 8")


def _find(pattern: str, text: str) -> tuple[str, ...]:
    found = re.search(pattern, text)
    assert found, f"the result lacks {pattern}:\n{text}"
    return found.groups()


def _shell(script: str, directory: Path) -> str:
    return subprocess.check_output(["sh", "-c", script], cwd=directory, text=True)


TASKS: dict[str, Task] = {
    "a dev server": dev_server,
    "a failing build": failing_build,
    "a debugger": debugger,
    "a prompt": prompt,
    "thirty shell commands": shell_commands,
    "a progress display": progress_display,
    "an editor": editor,
}
