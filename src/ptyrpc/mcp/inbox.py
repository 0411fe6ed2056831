"""What one agent has been told, and the news that it has yet to be told.

News is anything that happens between tool calls: the end of a session or of a shell's command, a
watch's match, the outcome of a call that was held for approval, a password prompt, or a person
handing a session back.

A host throws away the result of a call that it has cancelled, and its cancellation can cross that
result on the way. So a delivery is provisional for a moment. If it is cancelled in that time, its
output counts as unseen and its news is pending again. Otherwise it is settled for good.
"""

import asyncio
from collections import defaultdict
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
    kind: Literal["exit", "command", "match", "outcome", "handover"]

    @property
    def is_end(self) -> bool:
        """Whether it tells of the end of a session or of a shell's command."""
        return self.kind in ("exit", "command")

    @property
    def is_dispensable(self) -> bool:
        """Whether it is dropped if another message tells the agent the same thing."""
        return self.is_end or self.kind == "handover"

    def is_known(self, seen: Seen) -> bool:
        """Whether a message that shows `seen` makes this news unnecessary."""
        if self.kind == "handover":
            return seen.exit or seen.handover is not None
        if self.kind == "command":
            return self.reply.shows[self.session_id].commands <= seen.commands
        return self.kind == "exit" and seen.exit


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
        return self._seen_after(self._provisional_replies(), session_id)

    def add(self, news: News) -> None:
        """Keep news for later. A repeated notice of an end is ignored."""
        notices = (old.reply for old in self._news if old.is_end)
        if news.is_end:
            if news.is_known(self._seen_after(notices, news.session_id)):
                return
            self.withdraw(self.handover_news(news.session_id))
        self._news.append(news)
        del self._news[: -limits.KEPT_PER_PRINCIPAL]
        self._on_news()

    def withdraw(self, news: News | None) -> None:
        """Drop news that is out of date, if it has not been delivered."""
        self._news = [each for each in self._news if each is not news]

    def handover_news(self, session_id: str) -> News | None:
        """Return the news of a session's handover that the agent is not yet sure to have had."""
        wanted = (session_id, "handover")
        return next((news for news in self._news if (news.session_id, news.kind) == wanted), None)

    def pending(self, beside: Reply | None = None) -> list[News]:
        """Return the undelivered news, oldest first, without what `beside` already tells."""
        told = [*self._provisional_replies(), *filter(None, [beside])]
        waiting = [news for news in self._news if news.reply not in told]
        others = _shown_by([*told, *(news.reply for news in waiting if not news.is_dispensable)])
        return [news for news in waiting if not news.is_known(others[news.session_id])]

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
        shown_now = _shown_by(delivery.replies)
        self._news = [
            news
            for news in self._news
            if not (news.reply in delivery.replies or news.is_known(shown_now[news.session_id]))
        ]

    def _seen_after(self, replies: Iterable[Reply], session_id: str) -> Seen:
        shown = (reply.shows[session_id] for reply in replies if session_id in reply.shows)
        return reduce(or_, shown, self._settled.get(session_id, Seen()))

    def _provisional_replies(self) -> Iterator[Reply]:
        for delivery in self._provisional.values():
            yield from delivery.replies


def _shown_by(replies: Iterable[Reply]) -> defaultdict[str, Seen]:
    shown: defaultdict[str, Seen] = defaultdict(Seen)
    for reply in replies:
        for session_id, seen in reply.shows.items():
            shown[session_id] |= seen
    return shown
