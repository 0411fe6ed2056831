"""The secrets that let a browser in. They last only as long as this process."""

import secrets
from collections import deque

PREFIX_START = "/c-"
_MOST_UNUSED_TOKENS = 16


class Credentials:
    """Holds the one-time tokens, and the cookie and the path prefix that a token is exchanged for.

    A browser sends a host's cookies to every port of that host, and the console links to servers
    that agents have started there. So the console's pages are under a secret path, and the cookie
    is limited to that path. Another server does not know the path, and so never gets the cookie.
    """

    def __init__(self) -> None:
        self.prefix = PREFIX_START + secrets.token_urlsafe(16)
        self.cookie = secrets.token_urlsafe(32)
        self._tokens: deque[str] = deque(maxlen=_MOST_UNUSED_TOKENS)

    def new_token(self) -> str:
        self._tokens.append(token := secrets.token_urlsafe(32))
        return token

    def redeem(self, token: str) -> bool:
        """Use up a token, and return whether it was valid."""
        if valid := any(_same(token, unused) for unused in self._tokens):
            self._tokens.remove(token)
        return valid

    def is_cookie(self, value: str) -> bool:
        return _same(value, self.cookie)

    def is_under_prefix(self, path: str) -> bool:
        return _same(path[: len(self.prefix) + 1], f"{self.prefix}/")


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
