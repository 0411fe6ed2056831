"""Hand a job to another program, such as a second agent, and carry on until it reports back.

    python examples/delegation.py start review -- git diff --stat
    python examples/delegation.py next
    python examples/delegation.py result review
    python examples/delegation.py digest

Each step runs as a separate process. The server remembers the tasks, so this script keeps no state.
"""

import argparse
import sys
from datetime import timedelta

from ptyrpc.client import Cause, Client, ExitEvent, Mode, PtyrpcError, Session, Stream
from ptyrpc.text import visible

TIME_LIMIT = timedelta(minutes=15)


def start(client: Client, name: str, argv: list[str]) -> Session:
    """Start a task. Pipes keep its answer, on stdout, apart from its messages on stderr."""
    return client.spawn(
        *argv,
        description=f"delegated task: {name}",
        mode=Mode.MODE_PIPES,
        timeout=TIME_LIMIT,
        labels={"kind": "task", "task": name},
        notify_on_exit=True,
    ).session


def report(notice: ExitEvent) -> str:
    """Summarise a finished task from the tail of output in its notice, which is often enough."""
    session = notice.session
    tails = [notice.tail, notice.stderr_tail] if session.exit.code else [notice.tail]
    return "\n".join([headline(session), *filter(None, (tail.rstrip("\n") for tail in tails))])


def result(client: Client, name: str) -> bytes:
    """Return the whole answer of the newest task with this name.

    This uses Watch, which delivers every byte, because Read cuts long lines.
    """
    if not (tasks := client.list(labels={"kind": "task", "task": name})):
        raise LookupError(f"there is no task named {name!r}")
    answer = bytearray()
    for event in client.watch(tasks[-1].id):
        if event.HasField("gap"):
            raise LookupError(f"the start of the output of {name!r} is no longer kept")
        if event.output.stream == Stream.STREAM_STDOUT:
            answer += event.output.data
    return bytes(answer)


def digest(client: Client) -> str:
    """List the running and finished tasks.

    An agent should keep this text when its context is compacted, so that it repeats no task.
    """
    tasks = client.list(labels={"kind": "task"})
    running = [f"- {headline(task)}" for task in tasks if not task.HasField("exit")]
    finished = [f"- {headline(task)}" for task in tasks if task.HasField("exit")]
    return "\n".join(
        [
            "Running tasks (a notice will come; do not poll or start them again):",
            *(running or ["- none"]),
            "Finished tasks (read a result by its name):",
            *(finished or ["- none"]),
        ]
    )


def headline(task: Session) -> str:
    if not task.HasField("exit"):
        state = "running"
    elif task.exit.cause != Cause.CAUSE_FINISHED:
        state = f"cut short ({Cause.Name(task.exit.cause)})"
    else:
        state = f"failed with code {task.exit.code}" if task.exit.code else "succeeded"
    return visible(f"{task.labels.get('task', task.title)} ({task.id}): {state}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Delegate jobs to other programs.")
    steps = parser.add_subparsers(dest="step", required=True)
    starting = steps.add_parser("start", help="start a task")
    starting.add_argument("name")
    starting.add_argument("argv", nargs="+")
    steps.add_parser("next", help="wait for the next task to end")
    steps.add_parser("result", help="print a task's whole answer").add_argument("name")
    steps.add_parser("digest", help="sum up all tasks")
    options = parser.parse_args()

    # A digest does not include a task's output, so listing a finished task must not acknowledge its
    # exit notice.
    with Client(auto_acknowledge=options.step != "digest") as client:
        if options.step == "start":
            print(start(client, options.name, options.argv).id)
        elif options.step == "next":
            print(report(next(client.notices())))
        elif options.step == "result":
            sys.stdout.buffer.write(result(client, options.name))
        else:
            print(digest(client))


if __name__ == "__main__":
    try:
        main()
    except (PtyrpcError, LookupError) as error:
        sys.exit(str(error))
