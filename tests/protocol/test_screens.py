"""How many requests for a screen reach a keeper, which a stand-in for a session counts."""

import asyncio

from ptyrpc.output.log.format import Extent
from ptyrpc.protocol import messages
from ptyrpc.protocol.state import Screen, State
from ptyrpc.sessions.screens import Screens


class SlowSession:
    has_exited = False

    def __init__(self):
        self.state, self.extent = State(24, 80), Extent()
        self.asked = asyncio.Queue()

    def call(self, request):
        answer = asyncio.get_running_loop().create_future()
        self.asked.put_nowait(answer)
        return answer


def show(answer, position):
    answer.set_result(messages.ScreenShown(Screen(24, 80, position, [], 0, 0, False, b"")))


async def test_equal_requests_share_one_screen_and_later_ones_share_the_next():
    screens, session = Screens(launcher=None), SlowSession()
    early = [asyncio.create_task(screens.get(session)) for _ in range(50)]
    first = await session.asked.get()
    session.extent = Extent(0, 7)
    late = [asyncio.create_task(screens.get(session)) for _ in range(50)]
    early.pop().cancel()
    show(first, 0)
    show(await session.asked.get(), 7)
    shown = await asyncio.gather(*early, *late)
    assert [screen.position for screen in shown] == [0] * 49 + [7] * 50
    assert session.asked.empty()


async def test_case_52_requests_whose_callers_have_gone_never_reach_the_keeper():
    screens, session = Screens(launcher=None), SlowSession()
    for position in range(100):
        session.extent = Extent(0, position)
        abandoned = asyncio.create_task(screens.get(session))
        for _ in range(3):  # This lets the request get as far as it can.
            await asyncio.sleep(0)
        abandoned.cancel()
    assert session.asked.qsize() == 1

    wanted = asyncio.create_task(screens.get(session))
    show(await session.asked.get(), 0)
    show(await session.asked.get(), 99)
    assert (await wanted).position == 99
    assert session.asked.empty()
