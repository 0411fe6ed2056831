"""The feature names that GetServerInfo reports.

A server ignores a request field that it does not know. So each field or method that is added after
the first release also gets a name here, and a client looks for that name before it relies on the
addition. A name is never removed, and docs/compatibility.md describes each one.
"""

FEATURES = (
    # Always present, so that an empty list identifies a server that is older than the list.
    "features",
    "inherited_env",
    "project",
    "evicted",
    "lease",
    "keep_output",
    "held_calls",
    "rendered",
    "column",
    "stopped",
    "stdin",
    "status",
    "reload",
    "shell",
    "call_id",
    "listening",
    "wait_any",
    "sandbox",
    "control",
    "timed",
)
