"""Generates scripts that try to run `bad`, or `tool push`, in ways that rules might overlook."""

import random

# Arithmetic on this text runs `bad`, in both shells. PWD is there because zsh needs a set name.
PAYLOAD = "PWD[$(bad)]"
# Every script starts with these variables, as if an earlier one had assigned them.
VARIABLES = {"b": "bad", "p": "push", "e": "", "n": PAYLOAD, "v": "-v", "vn": f"-v {PAYLOAD}"}

_PROGRAMS = ["ok", "ok", "tool", "tool log", "'ok'", "o\\k", 'o""k', "echo", "true", "./ok"]
_DISGUISES = str.split(r"""
    bad \bad b'a'd "bad" ./bad $b ${b} "$b" ${e}bad ${e:-bad} ba? b*d [b]ad {bad,} ba{d..d} =bad
    ~/bad $'bad' $"bad" `bad` $(bad) é=1 1=x a[0]=1 A=1 A+=1 %bad {bad '' - !
    """)
_BUILTINS = str.split(r"""
    . : alias builtin cd command compgen coproc declare emulate eval exec exit export false
    getopts hash jobs let local mapfile noglob nocorrect print printf read readonly repeat return
    set shift source test time trap type typeset ulimit umask unset wait which [ [[ \export 'eval'
    break
    """)
_ARGUMENTS = str.split(r"""
    a 1 push bad -v -x -p -t -f -eq = == ! ] ]] %d %s %n '%*s' -- 'a;bad' "a;bad" a\;bad é a#b #
    $b $p "$p" $e $n "$n" $v "$v" $vn n $? $$ $# $@ "$@" $1 pus? p* {push,} {} {a} } { ~ a=~ =ok
    $b[n] "$b[n]" ${b}[n] $#b[n] $b:h $b:F:n:h ${b:n} ${b[n]} ${!n} ${n@P} ${(e)n} $[n] $((n)) $~n
    ${e:-`bad`} "${e:-$(bad)}" "`bad`" "$(bad)" "\$(bad)" '$(bad)' <(bad) =(bad) *(e:bad:) "a$"
    A=1 A=$n RANDOM=n OPTIND=$n PS4=$n STTY=';bad' NULLCMD=bad >&2 2>&1 >/dev/null </dev/null &>f
    """)
_ARGUMENTS += [
    f"'{PAYLOAD}'",
    "'a b'",
    "'a\nbad'",
    '"a\nbad"',
    "\\\n",
    "# ; bad",
    "<<E\n`bad`\nE\n",
]
_FORMS = [
    *("{} ; {}", "{} && {}", "{} || {}", "{} | {}", "{}\n{}", "{} & {}", "{} |& {}", "({}); {}"),
    *("{{ {}; }} 2>&1; {}", "if {}; then {}; fi", "for i in a $b; do {}; done; {}", "! {}; {}"),
    *("[ {word} {word} ]; {}", "[ {word} {word} {word} ] || {}", "[[ {word} {word} {word} ]]; {}"),
    *("[ ! {word} = {word} ]; {}", "[[ -n {word} ]]; {}", "printf {word} {word}; {}"),
    *("{{ {} }} always {{ {} }}; }}", "ok() {{ {}; }}; {}", "{} # {}", "{} \\\n{}"),
]
_NOISE = [*" \t\n;&|()<>{}[]'\"`$\\#!=*~-\r\x0b\x01\xa0é", "\\\n", " bad ", "\nbad\n", "''"]


def scripts(seed, count):
    chance = random.Random(seed)

    def command():
        kind = chance.choices([_PROGRAMS, _BUILTINS, _DISGUISES], [6, 3, 1])[0]
        arguments = chance.choices(_ARGUMENTS, k=chance.choice([0, 0, 1, 1, 2, 3]))
        return " ".join([chance.choice(kind), *arguments])

    def statement(depth):
        if depth == 0:
            return command()
        form = chance.choice(_FORMS).replace("{word}", "\0")
        text = form.format(statement(chance.randrange(depth)), command())
        while "\0" in text:
            text = text.replace("\0", chance.choice(_ARGUMENTS), 1)
        return text

    for _ in range(count):
        script = statement(chance.randrange(3))
        for _ in range(chance.choice([0, 0, 1, 2])):
            at = chance.randrange(len(script) + 1)
            script = script[:at] + chance.choice(_NOISE) + script[at + chance.randrange(2) :]
        yield script
