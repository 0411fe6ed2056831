"""Which parts are found in a script, and when it is also checked as a whole."""

import pytest

from ptyrpc.access.rules import Rule
from ptyrpc.access.scripts.checking import checks_for
from ptyrpc.access.scripts.parsing import parse_in_subprocess
from ptyrpc.access.scripts.syntax import find_parts


def checked(script, *rules):
    """`rules` are written as "EFFECT ACTION RESOURCE"."""
    parts = (rule.split(" ", 2) for rule in rules or ["allow * *"])
    in_force = [Rule(action, resource, effect) for effect, action, resource in parts]
    return checks_for(script, find_parts(script), in_force)


@pytest.mark.parametrize(
    ("script", "commands", "assignments"),
    [
        ("git status && rm x", ["git status", "rm x"], []),
        ("""A=1 B="a b" "g"i\\t commit -m "a; b" """, ["git commit -m 'a; b'"], ["A=1", "B=a b"]),
        ("a 2>&1 | b >/dev/null c &\n\n! d || (e; { f; })", ["a", "b c", "d", "e", "f"], []),
        ("export A=1 'B=2' C; D+=x; unset E", ["unset E"], ["A=1", "B=2", "C=$C", "D=${D}x", "E="]),
        ('if [ -f "$f" ]; then a; else b; fi', ['[ -f "$f" ]', "a", "b"], []),
        ("[[ $a == b* ]] && a", ["a"], []),
        ('for f in a *.c; do cc "$f"; done', ['cc "$f"'], ["f=a", "f=*.c"]),
        ("while read -r l; do a; done", ["read -r l", "a"], ["l=..."]),
        ("set -euo pipefail # rm x\nmake \\\n  é", ["set -euo pipefail", "make 'é'"], []),
        ("echo '$(rm x)' \\$a 'a\nb' ~/c", ["echo '$(rm x)' '$a' 'a\nb' ~/c"], []),
        ("printf '%s\\n' $a; command -v rm", ["printf '%s\\n' $a", "command -v rm"], []),
        ("# nothing", [], []),
    ],
)
def test_plain_scripts(script, commands, assignments):
    found = checked(script).resources
    assert (found.pop("spawn", []), found.pop("env", []), found) == (commands, assignments, {})


@pytest.mark.parametrize(
    ("script", "why", "command"),
    [
        ("echo $(rm x)", "command substitution", "rm x"),
        ('echo "`rm x`"', "command substitution", "rm x"),
        ("diff <(rm x) b", "process substitution", "rm x"),
        ("$a b", "name is not literal", "$a b"),
        ("eval a", '"eval"', "eval a"),
        (". ./a", '"."', ". ./a"),
        ("command exec 'rm' x", '"command"', "rm x"),
        ("time -p rm x", '"time"', "rm x"),
        ("git > f push", "redirection to a file", "git push"),
        ("{ a; } < f", "redirection to a file", "a"),
        ("a >&9", "not understood", "a"),
        ("cat <<E | rm x\nb\nE", "heredoc", "rm x"),
        ("git() { rm x; }", "function definition", "rm x"),
        ("a; ((b))", "arithmetic", "a"),
        ("rm x; echo 'a", "syntax error", "rm x"),
        ("a \x1b[2K\rb", "control character", None),
        ("PROMPT_COMMAND=b a", "assignment to PROMPT_COMMAND", "a"),
        ("path=/tmp; a", "assignment to path", "a"),
        ("declare -n A=secret", '"declare"', "declare -n"),
        ("a {fd}>/dev/null", "not understood", None),
        ("</dev/null", "redirection with no command", None),
        ("__ptyrpc_end 0", '"__ptyrpc_end"', "__ptyrpc_end 0"),
    ],
)
def test_other_scripts_are_checked_whole_as_well_as_in_parts(script, why, command):
    wanted = checked(script)
    assert wanted.resources["script"] == [script]
    assert why in wanted.why_whole
    assert command is None or command in wanted.resources["spawn"]


@pytest.mark.parametrize(
    ("script", "rules", "is_plain"),
    [
        ("git $a", ["allow spawn git *"], True),
        ("git $a", ["deny spawn *", "allow spawn git *"], True),
        ("git log $a", ["allow spawn git *", "deny spawn git push *"], True),
        ("git $a", ["allow spawn git *", "deny spawn git push *"], False),
        ("git $a", ["allow spawn git *", "ask spawn git push"], False),
        ("git push $a", ["allow spawn git *", "deny spawn git push"], False),
        ("/bin/git p*", ["allow spawn *", "deny spawn git push *"], False),
        ("git log $a", ["allow spawn git *", "deny spawn * --output*"], False),
        ("cc *.c", ["allow spawn cc *.c"], False),
        # An approval may answer this ask, and an approval must never beat a deny.
        ("git $a", ["deny spawn git push *"], False),
        ("A=$a", ["allow env A=*", "deny env B=*"], True),
        ("A=$a", ["allow env *", "deny env A=/tmp*"], False),
    ],
)
def test_an_expansion_is_plain_only_if_no_stricter_rule_could_match(script, rules, is_plain):
    assert ("script" not in checked(script, *rules).resources) == is_plain


def test_nesting_does_not_multiply_the_size_of_what_is_checked():
    script = "a $(" * 10_000 + "b" + ")" * 10_000
    parts = parse_in_subprocess(script)
    assert "a command substitution" in parts.doubts
    assert sum(len(part.resource) for part in parts.commands) < 10 * len(script)
