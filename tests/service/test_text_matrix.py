"""Echo and clean text in real shells and REPLs, however each draws its input."""

import sys
from typing import NamedTuple

import pytest

from ptyrpc.v1 import wait_pb2 as pb
from tests.harness import need

COLUMNS = 50


class Program(NamedTuple):
    argv: list[str]
    prompt: str
    # Code that prints a line, code of several lines that does, and code that prints no newline.
    line: str
    block: str
    unfinished: str
    # Code that prints "busy", and then runs until the file `go` exists.
    busy: str


def shell(*argv):
    busy = "sh -c 'echo bu\"\"sy; until [ -e go ]; do sleep .01; done'"
    return Program(list(argv), "[#$%>] $", "echo {}", "true &&\necho {}", "printf %s%s ab cd", busy)


def python(*argv, prompt=">>> $"):
    busy = "__import__('os').system('echo bu\"\"sy; until [ -e go ]; do sleep .01; done')"
    block = "if True:\n    print('{}')\n"
    return Program(list(argv), prompt, "print('{}')", block, "print('ab' + 'cd', end='')", busy)


PROGRAMS = {
    "bash": shell("bash", "--norc", "-i"),
    "zsh": shell("zsh", "-f"),
    "fish": shell("fish"),
    "sh": shell("sh", "-i"),
    "old Python": python(sys.executable, "-q"),
    "new Python": python("python3.13", "-q"),
    "IPython": python("ipython", "--no-banner", prompt=r"In \[\d+\]: "),
    "Node": Program(
        ["node"],
        "> $",
        "console.log('{}')",
        "if (true) {{\n  console.log('{}') }}",
        "process.stdout.write('ab' + 'cd')",
        "console.log('bu' + 'sy'); while (!fs.existsSync('go'));",
    ),
}


class Driver:
    """Types into one running program."""

    def __init__(self, api, program, home, columns=COLUMNS):
        self.api, self.program, self.home, self.columns = api, program, home, columns
        command, *args = program.argv
        self.id = api.spawn(
            need(command),
            *args,
            size={"rows": 24, "columns": columns},
            env={"HOME": str(home), "PS2": ""},
            workdir=str(home),
        )
        self.reach_prompt(0)

    def reach_prompt(self, position):
        position = self.api.expect(self.id, self.program.prompt, position).position
        assert self.api.wait(self.id, position, input_wanted=True).reason == pb.REASON_INPUT_WANTED

    def write(self, pattern, text="", **fields):
        return self.api.Write(id=self.id, text=text, wait={"pattern": pattern}, **fields).result

    def check(self, answer, text=None, **fields):
        """Type code that holds the answer's words, which must match only in the answer itself."""
        text = self.program.line.format(answer) + "\n" if text is None else text
        self.accept(self.write("ONE|TWO|漢", text, **fields), answer)

    def accept(self, result, answer):
        assert (result.reason, result.line) == (pb.REASON_MATCH, answer), result.text
        self.reach_prompt(result.position)

    def filling(self, rows):
        """Return an answer whose code, after the prompt, fills so many rows exactly."""
        used = self.api.GetScreen(id=self.id).cursor.column + len(self.program.line.format(""))
        return "ONE".ljust(rows * self.columns - used - 3, "x") + "TWO"


@pytest.mark.timeout(180)
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_answer_matches_and_the_echo_never_does(api, server, name):
    program, home = PROGRAMS[name], server.project / name.replace(" ", "")[:3]
    home.mkdir()
    driver = Driver(api, program, home)
    wrapping = "ONE " + " ".join(map(str, range(100, 125))) + " TWO"

    driver.check("ONE")
    driver.check(wrapping)
    driver.check(driver.filling(1))
    driver.check(driver.filling(2))
    driver.check("漢字" * 15 + " a" + "漢字" * 15 + " TWO")
    for answer in ("TWO", wrapping):
        driver.check(answer, program.block.format(answer), paste=True, keys=["Enter"])

    # An editor that suggests from its history now has a longer line to offer.
    driver.check("ONE 100", program.line.format("ONE 100"), keys=["Enter"])

    api.Write(id=driver.id, text=program.line.format("TWO in two writes"))
    driver.check("TWO in two writes", "", keys=["Enter"])

    driver.write("^busy", program.busy + "\n")
    ahead = {"text": program.line.format("ONE ahead") + "\n", "request_id": f"ahead {name}"}
    waiting = api.Write.future(id=driver.id, wait={"pattern": "ONE"}, **ahead)
    api.expect(driver.id, "ONE ahead")
    (home / "go").touch()
    result = waiting.result().result
    # sh has no line editor, so its prompt comes after the kernel's echo and before the answer.
    driver.accept(result, result.line[:2] + "ONE ahead" if name == "sh" else "ONE ahead")
    repeated = api.Write(id=driver.id, wait={"pattern": "ONE"}, **ahead).result
    assert (repeated.line, repeated.position) == (result.line, result.position)

    result = driver.write(program.prompt, program.unfinished + "\n")
    assert result.reason == pb.REASON_MATCH
    assert "\nabcd" in result.text
    assert len(api.lines(driver.id, pattern="^abcd")) == 1
    assert driver.write("^abcd", program.unfinished + "\n").reason == pb.REASON_MATCH
    api.Kill(id=driver.id)
    assert "\nabcd" in api.output(driver.id)[1].tail
