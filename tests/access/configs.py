"""Helpers for the access tests: builders of config text, and a few common steps."""

import json
import signal

from ptyrpc.access.principals import hash_token
from ptyrpc.v1 import permission_service_pb2 as pb
from tests.harness import eventually

ONCE, ALWAYS, REJECT = pb.DECISION_ONCE, pb.DECISION_ALWAYS, pb.DECISION_REJECT


def rule_list(*rules):
    """TOML for rules that are written as "EFFECT ACTION RESOURCE"."""
    parts = (map(json.dumps, rule.split(" ", 2)) for rule in rules)
    tables = (f"{{effect = {e}, action = {a}, resource = {r}}}" for e, a, r in parts)
    return f"rules = [{', '.join(tables)}]\n"


def permissions(*rules, more=""):
    return f"[permissions]\n{rule_list(*rules)}{more}\n"


def principal(name, *roles, rules=()):
    """TOML for a principal whose token is the same as its name."""
    return (
        f'[[principals]]\nname = "{name}"\ntoken_sha256 = "{hash_token(name)}"\n'
        f"roles = {json.dumps(roles or ['user'])}\n{rule_list(*rules)}"
    )


def asks(api, count=1):
    """Wait until exactly `count` asks are pending, and return them."""
    watch = api.WatchAsks()
    while len(pending := api.ListAsks().asks) != count:
        next(watch)
    watch.cancel()
    return pending


def spawning(api, command, *args, **fields):
    return api.Spawn.future(command=command, args=args, description="a test", **fields)


def reload(server, config):
    """Save a new config, send SIGHUP, and return what the server logs about the reload."""
    before = len(server.logged("reload"))
    server.config_file.write_text(config)
    server.process.send_signal(signal.SIGHUP)
    return eventually(lambda: server.logged("reload")[before:])[0]
