"""Lets the launchers of forked servers share the C declarations that one of them has parsed.

Python imports this file at its start, because a forked server puts its directory on PYTHONPATH.
Half of a launcher's start goes into pycparser, which cffi calls with the same few texts each time.
The parsed trees are kept in the directory that TEST_PARSE_CACHE names.
"""

import os
import sys


def cache_parsed_trees():
    import hashlib
    import pickle
    from contextlib import suppress
    from pathlib import Path

    from pycparser import CParser

    parse, launcher = CParser.parse, os.getpid()

    def cached_parse(parser, text):
        if os.getpid() != launcher:  # Keepers run exactly as they do outside the tests.
            return parse(parser, text)
        path = Path(os.environ["TEST_PARSE_CACHE"], hashlib.sha256(text.encode()).hexdigest())
        with suppress(OSError):
            return pickle.loads(path.read_bytes())
        tree = parse(parser, text)
        with suppress(OSError):  # Some tests leave the launcher short of descriptors.
            unfinished = path.with_suffix(f".{launcher}")
            unfinished.write_bytes(pickle.dumps(tree))
            unfinished.rename(path)
        return tree

    CParser.parse = cached_parse


class WhenCffiIsImported:
    """An import hook that finds no module, and only notices when cffi is about to load.

    Importing pycparser any sooner would also import `threading`, before the launcher has had the
    chance to keep that module's fork handler out.
    """

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "cffi":
            cache_parsed_trees()


sys.meta_path.insert(0, WhenCffiIsImported)
