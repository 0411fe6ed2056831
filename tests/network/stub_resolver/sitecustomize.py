"""Gives a server under test a name service of its own, and keeps its connections on loopback.

Each lookup and each connection that is stopped is appended to the file `$HOME/resolver.log`.
`$TEST_LIMITS` is a JSON object that replaces values in `ptyrpc.limits`.
"""

import ipaddress
import json
import os
import socket
import sys
import threading

# Any other name under `.test` is 127.0.0.1. No name is passed on to a real name server.
ADDRESSES = {
    "private.test": ["10.11.12.13"],
    "link-local.test": ["169.254.7.7"],
    "unique-local.test": ["fd00::7"],
    "link-local6.test": ["fe80::7"],
    "mapped.test": ["::ffff:192.168.7.7"],
    "nat64.test": ["64:ff9b::a0b:c0d"],
    "two.test": ["127.0.0.3", "127.0.0.1"],
}
_real_getaddrinfo = socket.getaddrinfo
_rebinding = iter(["127.0.0.1"])


def _note(line):
    with open(os.path.expanduser("~/resolver.log"), "a") as log:
        print(line, file=log)


def _getaddrinfo(host, port, *args, **options):
    try:
        return _real_getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        _note(f"lookup {host}")
    if host == "stuck.test":
        threading.Event().wait()
    if host == "unknown.test" or not host.endswith(".test"):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    if host == "rebinding.test":
        return _getaddrinfo(next(_rebinding, "127.0.0.3"), port)
    found = ADDRESSES.get(host, ["127.0.0.1"])
    return [entry for address in found for entry in _getaddrinfo(address, port)]


def _stay_on_loopback(event, args):
    is_ip = event == "socket.connect" and isinstance(args[1], tuple)
    if is_ip and not ipaddress.ip_address(args[1][0]).is_loopback:
        _note(f"stopped {args[1][0]}")
        raise PermissionError("a test may connect only to loopback")


socket.getaddrinfo = _getaddrinfo
sys.addaudithook(_stay_on_loopback)
if changed_limits := os.environ.get("TEST_LIMITS"):
    from ptyrpc import limits

    vars(limits).update(json.loads(changed_limits))
