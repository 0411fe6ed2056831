"""Imports the server's modules once, and then forks a `python -m ptyrpc` for each request.

Its one argument is the descriptor of a socket. Each request on that is a JSON object, and each
reply is a number. It ends when the socket closes.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys

# Whatever these leave out is imported by each server, which only costs time.
PRELOADED = (
    "ptyrpc.cli.main",
    "ptyrpc.cli.commands.serve",
    "ptyrpc.server.entry",
    "ptyrpc.server.app",
    "uvloop",
    "ctypes",
)


def answer_requests(connection):
    """Returns only in a forked child, with that child's request and its stdout and stderr."""
    while True:
        message, descriptors, _, _ = socket.recv_fds(connection, 1 << 20, 2)
        if not message:
            sys.exit()
        request = json.loads(message)
        if "reap" in request:
            reply = os.waitstatus_to_exitcode(os.waitpid(request["reap"], 0)[1])
        elif (reply := os.fork()) == 0:
            return request, descriptors
        for descriptor in descriptors:
            os.close(descriptor)
        connection.send(b"%d" % reply)


def run_ptyrpc(request, descriptors):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for target, descriptor in enumerate(descriptors, start=1):
        os.dup2(descriptor, target)
        os.close(descriptor)
    os.chdir(request["cwd"])
    os.environ.update(request["env"])
    sys.path.insert(0, request["cwd"])  # `python -m` does this.
    sys.argv[1:] = request["args"]
    runpy.run_module("ptyrpc", run_name="__main__", alter_sys=True)


def preload():
    for name in PRELOADED:
        importlib.import_module(name)


def main():
    # After Ctrl-C, the tests still need this process to reap the servers that they clean up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    preload()
    assert len(os.listdir("/proc/self/task")) == 1, "an import started a thread, which fork loses"
    gc.freeze()  # Otherwise a collection in a child would touch, and so copy, every page.
    with socket.socket(fileno=int(sys.argv[1])) as connection:
        request, descriptors = answer_requests(connection)
    run_ptyrpc(request, descriptors)


if __name__ == "__main__":
    main()
