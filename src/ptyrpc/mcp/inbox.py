"""What one agent has been told, and the news that it has yet to be told.

News is anything that happens between tool calls: a session's end, a watch's match, or the outcome
of a call that was held for approval.

A host throws away the result of a call that it has cancelled, and its cancellation can cross that
result on the way. So a delivery is provisional for a moment. If it is cancelled in that time, its
output counts as unseen and its news is pending again. Otherwise it is settled for good.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Literal

from ptyrpc import limits
from ptyrpc.mcp.replies import Reply, Seen

# Some hosts also cancel calls whose results they used long before, so this must stay short.
_PROVISIONAL_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class News:
    session_id: str
    reply: Reply
    kind: Literal["exit", "match", "outcome"]

    @property
    def is_exit(self) -> bool:
        """Whether it is an exit notice, which is not needed if anything else tells of that exit."""
        return self.kind == "exit"


@dataclass(frozen=True)
class _Delivery:
    replies: list[Reply]
    timer: asyncio.TimerHandle


class Inbox:
    def __init__(self, on_news: Callable[[], None], on_exit_told: Callable[[str], None]) -> None:
        """`on_exit_told` gets a session's id once the agent is sure to know of its end."""
        self._on_news = on_news
        self._on_exit_told = on_exit_told
        self._news: list[News] = []
        self._settled: dict[str, Seen] = {}
        self._provisional: dict[Hashable, _Delivery] = {}

    def seen(self, session_id: str) -> Seen:
        shown = (reply.shows.get(session_id, Seen()) for reply in self._provisional_replies())
        return reduce(or_, shown, self._settled.get(session_id, Seen()))

    def add(self, news: News) -> None:
        """Keep news for later. A repeated exit notice is ignored."""
        if news.is_exit and (
            self._settled.get(news.session_id, Seen()).exit
            or any(old.is_exit and old.session_id == news.session_id for old in self._news)
        ):
            return
        self._news.append(news)
        del self._news[: -limits.KEPT_PER_PRINCIPAL]
        self._on_news()

    def pending(self, beside: Reply | None = None) -> list[News]:
        """Return the undelivered news, oldest first, without what `beside` already tells."""
        told = [*self._provisional_replies(), *filter(None, [beside])]
        waiting = [news for news in self._news if news.reply not in told]
        ended = set(_exits_in([*told, *(news.reply for news in waiting if not news.is_exit)]))
        return [news for news in waiting if not (news.is_exit and news.session_id in ended)]

    def deliver(self, request_id: Hashable, replies: list[Reply]) -> None:
        """Record that `replies` are being sent to the host, as the answer to its request."""
        self._settle(request_id)  # A host may use an id again once it has had the answer.
        timer = asyncio.get_running_loop().call_later(
            _PROVISIONAL_SECONDS, self._settle, request_id
        )
        self._provisional[request_id] = _Delivery(replies, timer)

    def cancel(self, request_id: Hashable) -> None:
        """Take back the answer to a request, if that answer is still provisional."""
        if delivery := self._provisional.pop(request_id, None):
            delivery.timer.cancel()
            self._on_news()

    def settle_all(self) -> None:
        for request_id in list(self._provisional):
            self._settle(request_id)

    def _settle(self, request_id: Hashable) -> None:
        if not (delivery := self._provisional.pop(request_id, None)):
            return
        delivery.timer.cancel()
        for reply in delivery.replies:
            for session_id, shown in reply.shows.items():
                before = self._settled.pop(session_id, Seen())
                self._settled[session_id] = before | shown
                if shown.exit and not before.exit:
                    self._on_exit_told(session_id)
        while len(self._settled) > limits.KEPT_PER_PRINCIPAL:
            del self._settled[next(iter(self._settled))]
        ended = set(_exits_in(delivery.replies))
        self._news = [
            news
            for news in self._news
            if not (news.reply in delivery.replies or (news.is_exit and news.session_id in ended))
        ]

    def _provisional_replies(self) -> Iterator[Reply]:
        for delivery in self._provisional.values():
            yield from delivery.replies


def _exits_in(replies: Iterable[Reply]) -> Iterator[str]:
    for reply in replies:
        yield from (session_id for session_id, shown in reply.shows.items() if shown.exit)
