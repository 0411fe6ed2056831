"""Make a sample state directory with a real server: `python -m tests.durability.make_fixture DIR`.

Run it once for each new format. The samples of earlier formats are never made again.
"""

import os
import shutil
import sys

os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

from ptyrpc.v1 import session_pb2 as pb
from tests.durability.support import QUICK_HEARTBEAT, reboot
from tests.harness import Server, eventually

# This is the longest retention that the config allows, so that the samples do not expire.
CONFIG = f"""{QUICK_HEARTBEAT}
project = "/"

[limits]
output_bytes = "2KiB"
retention = "36500d"

[permissions]
rules = [
  {{ action = "*", resource = "*", effect = "allow" }},
  {{ action = "spawn", resource = "echo *", effect = "ask" }},
]
"""


def fill(server):
    api = server.api("sample")
    greeter = api.Spawn(
        command="sh",
        args=["-c", r"read name; printf '\033[1mhello\033[m %s\n' $name; exit 3"],
        description="greets",
        title="greeter",
        labels={"kind": "terminal"},
        notify_on_exit=True,
        request_id="spawn-1",
        wait={"input_wanted": True},
    ).session.id
    api.Write(id=greeter, text="world", keys=["Enter"], request_id="write-1", wait={})

    api.run("echo out; sleep .2; echo err >&2; kill -TERM $$", mode=pb.MODE_PIPES, title="pipes")

    long = api.prompt("sh", "-c", "stty -echo; seq 990; read line; seq 991 1000", title="long")
    api.Resize(id=long, size={"rows": 5, "columns": 20})
    api.Write(id=long, text="\n", wait={})

    running = api.prompt("cat", title="running", notify_on_exit=True)
    api.Write(id=running, text="typed\n", request_id="write-2", wait={"input_wanted": True})

    asker = server.api("closed")
    spawn = asker.Spawn.future(command="echo", args=["approved"], description="asks")
    (ask,) = eventually(lambda: api.ListAsks().asks)
    api.AnswerAsk(id=ask.id, decision="DECISION_ALWAYS")
    spawn.result()
    asker.CloseOwner()


def main(target):
    server = Server(CONFIG)
    try:
        fill(server.start())
        reboot(server)
        shutil.copytree(server.state_dir, target, ignore=shutil.ignore_patterns("keeper.sock"))
    finally:
        server.close()


if __name__ == "__main__":
    main(sys.argv[1])
