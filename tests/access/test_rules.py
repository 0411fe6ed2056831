import pytest

from ptyrpc.access.rules import Rule, decide, input_resource, matches, strictest
from ptyrpc.protocol.input_line import InputLine


@pytest.mark.parametrize(
    ("pattern", "yes", "no"),
    [
        ("git *", ["git", "git status", "git a\nb", "git "], ["gitk", "./git", " git", "a git b"]),
        ("git*", ["git", "gitk"], ["Git"]),
        ("git push * main", ["git push origin main"], ["git push main", "git push a main b"]),
        ("l?", ["ls", "l漢"], ["l", "lss"]),
        ("*", ["", "\n"], []),
        ("[a].+(b)\\d|$", ["[a].+(b)\\d|$"], ["a", "[a]x+(b)\\d|$"]),
        ("", [""], ["a"]),
        ("*a" * 30 + "b", [], ["a" * 5000]),
    ],
)
def test_a_pattern_matches_the_whole_string(pattern, yes, no):
    assert [text for text in yes + no if matches(pattern, text)] == yes


RULES = [
    Rule("spawn", "git *", "allow"),
    Rule("spawn", "git push *", "ask"),
    Rule("spawn", "/bin/*", "allow"),
    Rule("spawn", "rm *", "deny"),
    Rule("spawn", "rm -i *", "allow"),
    Rule("input", "*", "allow", command="git *"),
    Rule("input", "touch *", "deny"),
    Rule("input", "DROP *", "deny", command="psql *"),
    Rule("env", "CI=*", "allow"),
    Rule("kill", "postgres *", "deny"),
    Rule("*", "*forbidden*", "deny"),
]


@pytest.mark.parametrize(
    ("action", "resource", "command", "effect", "index"),
    [
        ("spawn", "git status", "", "allow", 0),
        ("spawn", "git push", "", "ask", 1),
        ("spawn", "/usr/bin/git status", "", "ask", None),
        ("spawn", "/bin/ls", "", "allow", 2),
        ("spawn", "/bin/rm x", "", "deny", 3),
        ("spawn", "'/my tools/rm' x", "", "deny", 3),
        ("spawn", "'/it'\"'\"'s/rm'", "", "deny", 3),
        ("spawn", "rm -i x", "", "allow", 4),
        ("spawn", "/bin/rm -i x", "", "deny", 3),
        ("spawn", "echo /bin/rm x", "", "ask", None),
        ("input", "y", "git add -p", "allow", 5),
        ("input", "y", "bash", "ask", None),
        ("input", "touch m", "git add -p", "deny", 6),
        ("input", "  /bin/touch m", "bash", "deny", 6),
        ("input", "ls\\x03touch m", "bash", "deny", 6),
        ("input", "'unclosed", "bash", "ask", None),
        ("input", "DROP x", "/usr/bin/psql db", "deny", 7),
        ("env", "CI=1", "", "allow", 8),
        ("env", "LD_PRELOAD=CI=1", "", "ask", None),
        ("kill", "sleep 1", "", "allow", None),
        ("kill", "/opt/postgres", "", "deny", 9),
        ("external_directory", "/a/forbidden/b", "", "deny", 10),
        ("external_directory", "/tmp", "", "ask", None),
    ],
)
def test_the_last_matching_rule_decides(action, resource, command, effect, index):
    ruling = decide(RULES, action, resource, command)
    assert (ruling.effect, ruling.rule) == (effect, None if index is None else RULES[index])


def test_with_no_rule_anywhere_all_is_allowed_but_with_none_of_ones_own_it_is_asked():
    assert decide(None, "spawn", "rm -rf x", "").effect == "allow"
    assert decide([], "spawn", "ls", "").effect == "ask"


def test_deny_beats_ask_beats_allow():
    rulings = [decide(RULES, "spawn", line, "") for line in ("git log", "ls", "rm x")]
    assert [strictest(rulings[:count]).effect for count in (1, 2, 3)] == ["allow", "ask", "deny"]


@pytest.mark.parametrize(
    ("writes", "resources"),
    [
        ([b"tou", b"ch m\n"], ["touch m"]),
        ([b"a\n", b"b\r\nc\rd"], ["b", "c", "d"]),
        ([b"ab", b"\r"], ["ab"]),
        ([b"\n"], [""]),
        ([b"ab", b""], []),
        ([b"\t\x1b[A\x7f\xff\xe2\x82", b"\xac"], ["\\x09\\x1b[A\\x7f\\xff€"]),
    ],
)
def test_input_is_seen_a_line_at_a_time(writes, resources):
    line = InputLine()
    for data in writes[:-1]:
        line = line.after(data, secret=False)
    assert [input_resource(text) for text in line.touched_by(writes[-1])] == resources
