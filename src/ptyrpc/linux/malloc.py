"""Tuning glibc's memory allocator."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory(size: int) -> None:
    """Keep up to `size` bytes of freed memory for reuse.

    By default glibc returns each large buffer to the kernel, and so the next one costs a page fault
    for every page. Other C libraries have no `mallopt`, and are left as they are.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, size // 2)
        mallopt(_M_TRIM_THRESHOLD, size)
