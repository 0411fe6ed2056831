"""Arranging the launcher's heap so that keepers copy as little of it as possible."""

import gc
from collections import Counter
from collections.abc import Callable
from functools import partial

# Python keeps small objects in pools. Each pool has blocks of one size, after a header.
_POOL_BYTES, _POOL_HEADER_BYTES = 16 * 1024, 48
_BLOCK_STEP, _LARGEST_BLOCK = 16, 512
# This ends the search in a Python whose allocator works differently.
_MAX_BYTES_PER_SIZE = 512 * 1024
_MALLOC_FILLERS = 500

_fillers: list[object] = []


def fill_gaps() -> None:
    """Take up the free blocks in partly used pools, with objects that are never freed.

    Python gives out those scattered blocks first. So without this, a keeper's new objects would
    each make the kernel copy another page that the keeper otherwise shares with the launcher.
    """
    gc.collect()
    # Larger objects come from malloc, which has gaps too but does not show where they are.
    _fillers.extend(bytes(_LARGEST_BLOCK) for _ in range(_MALLOC_FILLERS))
    _fill(_BLOCK_STEP, object)
    _fill(2 * _BLOCK_STEP, partial(float, 1))
    for size in range(3 * _BLOCK_STEP, _LARGEST_BLOCK + 1, _BLOCK_STEP):
        _fill(size, partial(bytes, size - b"".__sizeof__()))


def _fill(size: int, make: Callable[[], object]) -> None:
    """Make objects until one pool holds nothing else. Python had no partly used pool left then."""
    capacity = (_POOL_BYTES - _POOL_HEADER_BYTES) // size
    in_pool: Counter[int] = Counter()
    for _ in range(_MAX_BYTES_PER_SIZE // size):
        _fillers.append(filler := make())
        in_pool[pool := id(filler) // _POOL_BYTES] += 1
        if in_pool[pool] == capacity:
            return
