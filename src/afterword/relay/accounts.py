"""Relay authentication: invitations, accounts and device logins."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import Connection, Engine, delete, func, insert, select, update
from sqlalchemy.exc import IntegrityError

from afterword.relay import passwords, rates
from afterword.relay.errors import Refusal
from afterword.relay.policy import INVITATION_DAYS, LOGIN_WINDOW_SECONDS, Policy
from afterword.relay.tables import accounts, invitations, logins

NOT_LOGGED_IN = "This device is not logged in, or was revoked."
_LAST_SEEN_INTERVAL_SECONDS = 60


@dataclass(frozen=True)
class AuthenticatedDevice:
    """The authenticated device that makes a request, and its account."""

    id: str
    account: str


# `Grant` and `Device` are response bodies: a docstring would be published in openapi.json.
@dataclass(frozen=True)
class Grant:
    id: str
    token: str


@dataclass(frozen=True)
class Device:
    id: str
    name: str
    created: int
    seen: int


@contextmanager
def account_transaction(engine: Engine, login: AuthenticatedDevice) -> Iterator[Connection]:
    """Open a transaction that locks the account, on every replica, until it commits."""
    with engine.begin() as connection:
        _lock(connection, login.account)
        # Checked again, since the device may have been revoked during its upload.
        if connection.scalar(select(logins.c.id).where(logins.c.id == login.id)) is None:
            raise Refusal(401, NOT_LOGGED_IN)
        yield connection


class Accounts:
    """Registers accounts, and issues, checks and revokes their devices' tokens."""

    def __init__(
        self, engine: Engine, policy: Policy, clock: Callable[[], float] = time.time
    ) -> None:
        self._engine = engine
        self._policy = policy
        self._clock = clock

    def invite(self) -> str:
        """Create an invitation code that is valid for one registration."""
        code, now = secrets.token_hex(16), self._now()
        row = {"code_hash": passwords.hash_token(code), "expires": now + INVITATION_DAYS * 86400}
        with self._engine.begin() as connection:
            connection.execute(delete(invitations).where(invitations.c.expires <= now))
            connection.execute(insert(invitations), row)
        return code

    def register(
        self, account: str, password: str, device: str, invitation: str, address: str
    ) -> Grant:
        self._count_attempt(address)
        row = {"name": account, "password_hash": passwords.hash_password(password), "used_bytes": 0}
        with self._engine.begin() as connection:
            if not self._policy.open_registration:
                self._redeem(connection, invitation)
            try:
                connection.execute(insert(accounts), row)
            except IntegrityError:
                raise Refusal(409, "That account exists. Log in, or choose another name.") from None
            return self.issue_token(connection, account, device)

    def log_in(self, account: str, password: str, device: str, address: str) -> Grant:
        self._count_attempt(address)
        bucket = f"logins {account}"
        # Counted first and refunded on success, so that parallel guesses are counted too.
        with self._engine.begin() as connection:
            rates.spend(
                connection,
                bucket,
                limit=self._policy.failed_logins_per_account,
                seconds=LOGIN_WINDOW_SECONDS,
                now=self._now(),
                what="failed logins to this account",
            )
            stored = connection.scalar(
                select(accounts.c.password_hash).where(accounts.c.name == account)
            )
        if not passwords.verify_password(password, stored):
            raise Refusal(403, "The account or the password is wrong. Check both.")
        with self._engine.begin() as connection:
            rates.refund(connection, bucket)
            return self.issue_token(connection, account, device)

    def issue_token(self, connection: Connection, account: str, device: str) -> Grant:
        """Issue a token for a new device. The caller has already authenticated it."""
        _lock(connection, account)
        device_count = select(func.count()).where(logins.c.account == account)
        if connection.execute(device_count).scalar_one() >= self._policy.devices:
            raise Refusal(403, "The account has too many devices. Revoke one from another device.")
        grant, now = Grant(secrets.token_hex(6), secrets.token_urlsafe(32)), self._now()
        connection.execute(
            insert(logins).values(
                id=grant.id,
                account=account,
                name=device,
                token_hash=passwords.hash_token(grant.token),
                created=now,
                seen=now,
            )
        )
        return grant

    def authenticate(self, token: str) -> AuthenticatedDevice:
        """Authenticate a bearer token, and apply the account's rate limit.

        Nothing is cached, so a revocation takes effect at once on every replica.
        """
        now = self._now()
        query = select(logins.c.id, logins.c.account, logins.c.seen)
        with self._engine.begin() as connection:
            found = connection.execute(
                query.where(logins.c.token_hash == passwords.hash_token(token))
            )
            if (row := found.first()) is None:
                raise Refusal(401, NOT_LOGGED_IN)
            rates.spend(
                connection,
                f"requests {row.account}",
                limit=self._policy.requests_per_minute,
                seconds=60,
                now=now,
                what="requests from this account",
            )
            if now - row.seen >= _LAST_SEEN_INTERVAL_SECONDS:
                connection.execute(update(logins).where(logins.c.id == row.id).values(seen=now))
        return AuthenticatedDevice(row.id, row.account)

    def devices(self, login: AuthenticatedDevice) -> list[Device]:
        query = (
            select(logins.c.id, logins.c.name, logins.c.created, logins.c.seen)
            .where(logins.c.account == login.account)
            .order_by(logins.c.created, logins.c.name)
        )
        with self._engine.begin() as connection:
            return [Device(*row) for row in connection.execute(query)]

    def revoke(self, login: AuthenticatedDevice, device_id: str) -> None:
        with account_transaction(self._engine, login) as connection:
            connection.execute(
                delete(logins).where(logins.c.account == login.account, logins.c.id == device_id)
            )

    def _redeem(self, connection: Connection, code: str) -> None:
        redeemed = delete(invitations).where(
            invitations.c.code_hash == passwords.hash_token(code),
            invitations.c.expires > self._now(),
        )
        if not connection.execute(redeemed).rowcount:
            raise Refusal(
                403,
                "Registration needs an invitation that is unused and has not expired. The relay's "
                "operator makes one with `afterword relay invite`; give it with --invitation.",
            )

    def _count_attempt(self, address: str) -> None:
        now = self._now()
        with self._engine.begin() as connection:
            rates.spend(
                connection,
                f"address {address}",
                limit=self._policy.logins_per_address,
                seconds=LOGIN_WINDOW_SECONDS,
                now=now,
                what="logins from this address",
            )
        # Swept here, since only login and registration let an unauthenticated client add buckets.
        with self._engine.begin() as connection:
            rates.sweep(connection, now)

    def _now(self) -> int:
        return int(self._clock())


def _lock(connection: Connection, account: str) -> None:
    connection.execute(select(accounts.c.name).where(accounts.c.name == account).with_for_update())
