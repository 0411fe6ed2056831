"""Taking a shell's notices about background jobs out of a command's text.

Neither shell can be made to keep quiet about its jobs without giving up job control, and both write
to the terminal that the command uses. So the notices are recognised by their exact form.
"""

import re

from ptyrpc.output.text.excerpt import Excerpt
from ptyrpc.protocol.commands import ShellCommand

# A notice can follow an unfinished line. One about a stopped or crashed job is worth keeping.
_REST = r".{1,1000}+"
# bash prints a loop or a heredoc on several lines, and such a notice is left whole.
_BASH_END = re.compile(
    r"\[\d{1,4}\][-+ ]  (?:Done|Exit \d{1,3}|Terminated) {14}"
    rf"(?!.{{0,1000}}<<){_REST}(?<!;)(?<! do)(?<! in)(?<! then)\n"
)
_ZSH_END = re.compile(rf"\[\d{{1,3}}\]  [-+ ] (?:done|exit \d{{1,3}}|terminated|killed)  {_REST}\n")
# In a script, a job's number is never below 4.
_ZSH_START_OR_END = re.compile(r"\[(?:[4-9]|\d\d)\](?: \d{2,7}){1,8}\n|" + _ZSH_END.pattern)
_STARTS_JOB = re.compile(r"(?<![&<>|])&(?![&>])")
_LISTS_JOBS = re.compile(r"\bjobs\b")


def without_job_notices(excerpt: Excerpt, command: ShellCommand, shell: str) -> Excerpt:
    """`shell` is the shell's name or path."""
    if not command.may_have_job_notices or _LISTS_JOBS.search(command.script):
        return excerpt
    notice = _BASH_END
    if shell.endswith("zsh"):
        notice = _ZSH_START_OR_END if _STARTS_JOB.search(command.script) else _ZSH_END
    if not notice.search(excerpt.text):
        return excerpt
    tail = excerpt.text.split("\n", excerpt.head_lines)[-1]
    head = notice.sub("", excerpt.text[: len(excerpt.text) - len(tail)])
    return excerpt._replace(text=head + notice.sub("", tail), head_lines=head.count("\n"))
