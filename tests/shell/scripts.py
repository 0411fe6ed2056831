"""Scripts that must print the same, and end the same way, with a terminal and without one."""

import itertools
import shlex

# Each of these is used in every template, where it stands for `{}`.
WORDS = [
    "plain",
    "a!b !! !$ ^x^y",
    "tab\there",
    "two\nlines",
    'it\'s "quoted" \\ `x` $(y) $z',
    "héllo 世界 🙂",
    "* ? [a] {b,c} ~ # %",
    "\x03\x04\x15\x1a\x7f",
    "\x1b[31mred\x1b[0m \x1b[201~",
    "long " * 1500,
]
TEMPLATES = [
    "printf '%s\\n' {}",
    "printf %s {}",
    "word={}; printf '<%s>\\n' \"$word\"; unset word",
    "printf %s {} | wc -c",
    "printf '%s\\n' {} >&2; (exit 3)",
    'show() {{\n\tprintf "%s\\n" "$1"\n\treturn 7\n}}\nshow {}',
    "for n in 1 2; do\n  printf '%s %s\\n' $n {}\ndone",
    "printf '%s\\n' {} >file && cat file && rm file",
    "cat <<<{}",
    "list=(x {}); printf '%s|' \"${{list[@]}}\"",
    "WORD={} sh -c 'printf %s \"$WORD\"; exit 9'",
]

OTHERS = [
    # No output, and statuses
    *("true", "false", ":", "! true", "false || true", "true && false", "false | true"),
    *(f"(exit {code})" for code in (2, 126, 127, 128, 130, 255)),
    *("# a comment", "\n\n", "echo a # b", "echo a#b", "  echo indented  ", "echo last\n\n\n"),
    *("false; echo $?", "test -f missing", "[[ a == b ]]", "(( 0 ))", "echo $((6 * 7))"),
    # Heredocs
    "cat <<E\n\tone\ttab\n  two!\nE",
    "cat <<-E\n\t\tstripped\n\tE",
    "cat <<'E'\n$HOME `x` \\\nE\necho after",
    "cat <<A; cat <<B\na\nA\nb\nB",
    "tr a-z A-Z <<E | sort\nb\na\nE\n",
    "make_text=$(cat <<E\nall:\n\techo hi\nE\n); printf '%s\\n' \"$make_text\"",
    # Long scripts and long output
    "echo " + "x" * 60_000,
    "printf %s " + "é" * 30_000 + " | wc -c",
    "echo line\n" * 6000,
    ("echo limit #" + "x" * 65_536)[:65_536],
    "seq 30000",
    "head -c 300000 /dev/zero | tr '\\0' y",
    # Unusual output
    *("printf 'no newline'", "printf '\\n\\n'", "printf 'a\\rb'", "printf ' '", "printf 'a\\0b'"),
    "printf 'a  \\nb\\t\\n \\n\\tc '",
    "printf '\\377\\376\\200 not UTF-8'",
    "printf '" + "".join(f"\\{byte:03o}" for byte in range(256)) + "'",
    "seq 500 | gzip -nf",
    "printf '\\033]133;D;0\\a\\033]133;A\\a\\033[?2004h$ '; false",
    "printf '\\033]0;never ended'",
    "printf '\\033c'",
    "echo out; echo err >&2; echo out",
    # Quoting and several lines
    *('echo "a!b"', 'echo "!"', "echo a\\\nb", "echo 'a\nb'", "echo a |\ncat", "true &&\necho b"),
    "if false\nthen echo a\nelse echo b\nfi",
    "case x in\n  y) echo y;;\n  x) echo x;;\nesac",
    "n=0; while [ $n -lt 3 ]; do n=$((n + 1)); echo $n; done",
    "echo $(echo a; echo b) `echo c`",
    "cat <(echo a) <(echo b)",
    "echo {1..3}",
    "set -- a 'b c'; echo $#; set --",
    # Strict options. The test turns them off again.
    "set -eu; echo before; false; echo after",
    "set -eu\necho ${missing-default}\ntrue",
    "set -euo pipefail; (exit 4) | cat; echo after",
    "set -e; inner() { (exit 5); echo no; }; outer() { inner; echo no; }; outer; echo no",
    "set -e; false || echo handled; if false; then :; fi; false && true",
    "set -e; for n in 1 2; do echo $n; test $n = 0; done; echo no",
    "set -e; (false; echo no); echo no",
    "set -e; value=$(false); echo no",
    "set -e; f() { false; echo on; }; ! f; if f; then echo on; fi; f; echo no",
    "set -e; { false; echo no; } | cat; cat <(false; echo no); (trap 'echo bye' EXIT; false)",
    "set -aC; exported=1; printenv exported; env | grep -c __ptyrpc",
    # Other shells, descriptors and the terminal
    *("sh -c 'echo nested; exit 6'", "bash -c 'echo $((1 + 1))'", "echo 'echo piped' | sh"),
    "exec 3>file 4<&0 5>&1 9>/dev/null; echo a >&3; exec 3>&- 4<&- 5>&- 9>&-; cat file; rm file",
    "ls /proc/self/fd | cat",
    "eval 'echo evaluated'",
    "echo 'echo sourced; return 3; echo no' >file; . ./file",
    "(sleep 0.05; echo later) | cat",
    "(echo background & wait)",
    "(exec echo replaced)",
    "mkdir -p 'a b'; cd 'a b'; basename \"$PWD\"; cd ..",
    "IFS=0123456789; echo split; unset IFS",
    "trap 'echo trapped' USR1; kill -USR1 $$; trap - USR1",
]

# The shell's complaint names the script differently, so only the status is compared.
REJECTED = [
    *("echo 'open", 'echo "open', "echo $(open", "if true; then", "fi", "echo a |", "( a", "a )"),
    *("for", "case x in", "no-such-command", "./missing", "cd missing", "cat <missing"),
]

SCRIPTS = [
    *(template.format(shlex.quote(word)) for word, template in itertools.product(WORDS, TEMPLATES)),
    *OTHERS,
]
