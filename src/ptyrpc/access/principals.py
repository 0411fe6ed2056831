"""Principals: who is calling, as proven by a token, a certificate or a trusted proxy."""

import hashlib
import hmac
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from ptyrpc.access.forwarded import last_client_names
from ptyrpc.access.rules import SANDBOX_ACTIONS, Action, Rule, Ruling, decide
from ptyrpc.errors import Reason, Refusal

Role = Literal["user", "observer", "approver", "admin", "proxy"]


@dataclass(frozen=True)
class Principal:
    """A caller that the config names, with its roles and the proofs of its identity."""

    name: str
    roles: tuple[Role, ...]
    token_sha256: str = ""
    certificate_names: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()

    def has(self, role: Role) -> bool:
        return role in self.roles or (role in ("user", "observer") and "admin" in self.roles)

    def may_answer(self, asker: str) -> bool:
        """Return whether this principal may answer the asks of the principal named `asker`."""
        return self.has("approver") and (asker != self.name or self is LOCAL)


# Every caller is this principal when the config names none.
LOCAL = Principal("local", ("user", "approver"))


class Credentials(NamedTuple):
    """What a call presents to prove its principal."""

    authorization: str | None = None
    certificate_names: Sequence[str] = ()
    forwarded_certificate: str | None = None


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


@dataclass(frozen=True)
class Policy:
    """The principals and rules, which are the part of the config that SIGHUP reloads."""

    principals: tuple[Principal, ...] = ()
    rules: tuple[Rule, ...] = ()

    @cached_property
    def has_rules(self) -> bool:
        """Whether commands are under rules. Rules about the sandbox alone do not count."""
        groups = (self.rules, *(principal.rules for principal in self.principals))
        return any(rule.action not in SANDBOX_ACTIONS for rules in groups for rule in rules)

    def named(self, name: str) -> Principal | None:
        return next((p for p in self.principals or (LOCAL,) if p.name == name), None)

    def rules_for(self, name: str, action: Action = "spawn") -> tuple[Rule, ...] | None:
        """Return a principal's rules, or None if the config leaves the action open to everyone."""
        if not self.has_rules and action not in SANDBOX_ACTIONS:
            return None
        principal = self.named(name)
        return self.rules + (principal.rules if principal else ())

    def rulings(
        self, name: str, action: Action, resources: Iterable[str], command: str = ""
    ) -> list[Ruling]:
        """Decide each resource for a principal. `command` is the session's command line."""
        rules = self.rules_for(name, action)
        return [decide(rules, action, resource, command) for resource in resources]

    def authenticate(self, credentials: Credentials) -> Principal:
        if not self.principals:
            return LOCAL
        if credentials.authorization is not None:
            caller = self._by_token(credentials.authorization)
        elif credentials.certificate_names:
            caller = self._by_certificate(credentials.certificate_names, "client certificate")
        else:
            raise _bad("this server needs `authorization: Bearer TOKEN` or a client certificate")
        # Any spawned command could send this header, so it counts only from the role `proxy`.
        if credentials.forwarded_certificate is None or not caller.has("proxy"):
            return caller
        try:
            names = last_client_names(credentials.forwarded_certificate)
        except ValueError as error:
            raise _bad(f"x-forwarded-client-cert is {error}; check the proxy") from None
        return self._by_certificate(names, "forwarded certificate")

    def _by_token(self, authorization: str) -> Principal:
        scheme, _, token = authorization.strip().partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise _bad("authorization must have the form `Bearer TOKEN`")
        digest = hash_token(token.strip())
        # Every hash is compared in full, so that the time taken reveals nothing about them.
        holders = [p for p in self.principals if hmac.compare_digest(p.token_sha256, digest)]
        if not holders:
            raise _bad("this server does not know the token; `ptyrpc token new` makes one")
        return holders[0]

    def _by_certificate(self, names: Sequence[str], kind: str) -> Principal:
        wanted = set(map(fold_name, names))
        for principal in self.principals:
            if wanted.intersection(principal.certificate_names):
                return principal
        raise _bad(f"no principal has a URI or DNS name of the {kind} in its certificate_names")


def fold_name(name: str) -> str:
    """Normalize a certificate name. DNS names ignore letter case, and URIs do not."""
    return name if ":" in name else name.lower()


def _bad(message: str) -> Refusal:
    return Refusal(Reason.BAD_CREDENTIALS, message)
