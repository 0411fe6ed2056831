"""How principals share the event loop and memory for scans."""

import asyncio
from time import monotonic

import pytest

from ptyrpc.output import scan_scheduler
from ptyrpc.output.log.format import TERMINAL
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.text.excerpt import Excerpt, excerpt
from tests.output.logs import written


async def test_principals_alternate_however_many_scans_each_has():
    root, turns = ScanScheduler(), []

    async def scan(principal):
        scheduler = root.of(principal)
        for _ in range(5):
            await scheduler.wait_for_turn()
            turns.append(principal)

    await asyncio.gather(*(scan("busy") for _ in range(20)), scan("modest"))
    assert turns[:12].count("modest") == 5


@pytest.mark.parametrize(("caller", "least", "most"), [("scanner", 0.7, 1), ("other", 0, 0.06)])
async def test_endless_calls_slow_only_their_own_principals_scans(monkeypatch, caller, least, most):
    """The clock is simulated. Each turn works for 0.4 ms, and a call arrives before each."""
    now = paused = 0.0

    async def sleep(seconds):
        nonlocal now, paused
        now, paused = now + seconds, paused + seconds

    monkeypatch.setattr(scan_scheduler, "monotonic", lambda: now)
    monkeypatch.setattr(asyncio, "sleep", sleep)
    root = ScanScheduler()
    scheduler = root.of("scanner")
    for _ in range(2000):
        root.prioritize_calls(caller)
        await scheduler.wait_for_turn()
        now += 0.0004
    assert least < paused / now < most


async def test_a_large_excerpt_with_no_room_in_time_omits_its_lines_but_others_go_on():
    root, holding, release = ScanScheduler(), asyncio.Semaphore(0), asyncio.Event()

    async def hold():
        async with root.of("").large_scan():
            holding.release()
            await release.wait()

    holders = [asyncio.create_task(hold()) for _ in range(3)]
    for _ in holders:
        await holding.acquire()
    with written([(TERMINAL, b"line\n" * 2000)]) as view:

        async def text(end):
            return await excerpt(root, view, 0, end, 20_000, 60, monotonic())

        assert await text(10_000) == Excerpt("", 0, 2000)
        assert await text(10) == Excerpt("line\nline\n")
        view.principal = "another"
        assert await text(10_000) == Excerpt("line\n" * 2000)
    release.set()
    await asyncio.gather(*holders)
