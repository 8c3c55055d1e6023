"""Storage of an account's ciphertext: its keyrings, and each device's numbered batches.

A batch is accepted only if the one before it is committed. So a reader never sees a gap in a
stream, and the next number is a cursor that cannot skip a late commit.
"""

from itertools import accumulate

from sqlalchemy import Connection, Engine, Table, func, insert, select, update

from afterword.relay.accounts import AuthenticatedDevice, account_transaction
from afterword.relay.errors import Refusal
from afterword.relay.policy import PAGE_BATCHES, PAGE_BYTES, ROW_BYTES, Policy
from afterword.relay.tables import accounts, batches, keyrings, streams


class BlobStore:
    """Reads and writes an account's batches and keyrings, within its quota."""

    def __init__(self, engine: Engine, policy: Policy) -> None:
        self._engine = engine
        self._policy = policy

    def heads(self, login: AuthenticatedDevice) -> dict[str, int]:
        """Return each device's highest batch number."""
        query = select(streams.c.device, streams.c.head).where(streams.c.account == login.account)
        with self._engine.begin() as connection:
            return {row.device: row.head for row in connection.execute(query)}

    def page(
        self, login: AuthenticatedDevice, device: str, first: int
    ) -> tuple[list[tuple[int, bytes]], bool]:
        """Return one page of batches, from number `first` on, and whether there are more."""
        remaining = (
            select(batches.c.number)
            .where(batches.c.account == login.account, batches.c.device == device)
            .where(batches.c.number >= first)
            .order_by(batches.c.number)
        )
        with self._engine.begin() as connection:
            size_query = remaining.add_columns(func.length(batches.c.body)).limit(PAGE_BATCHES + 1)
            sizes = [size for _, size in connection.execute(size_query)]
            count = sum(total <= PAGE_BYTES for total in accumulate(sizes[:PAGE_BATCHES]))
            rows = connection.execute(remaining.add_columns(batches.c.body).limit(count))
            return [(row.number, row.body) for row in rows], count < len(sizes)

    def put(self, login: AuthenticatedDevice, device: str, number: int, body: bytes) -> None:
        """Append the device's next batch. Idempotent: the same bytes again are accepted."""
        stream = {"account": login.account, "device": device}
        with account_transaction(self._engine, login) as connection:
            head = connection.scalar(select(streams.c.head).filter_by(**stream)) or 0
            if number <= head:
                stored = select(batches.c.body).filter_by(**stream, number=number)
                if connection.scalar(stored) == body:
                    return
                raise Refusal(
                    409,
                    f"Batch {number} of device {device} exists with other content. A copy of the "
                    "library has just sent it, and the next sync takes it.",
                )
            if number > head + 1:
                raise Refusal(
                    409,
                    f"Batch {number} of device {device} would leave a hole. "
                    f"Send batch {head + 1} first.",
                )
            self._charge(connection, login, len(body) + ROW_BYTES)
            if head:
                connection.execute(update(streams).filter_by(**stream).values(head=number))
            else:
                _require_room(connection, login, streams, self._policy.streams)
                connection.execute(insert(streams), {**stream, "head": number})
            connection.execute(insert(batches), {**stream, "number": number, "body": body})

    def keyrings(self, login: AuthenticatedDevice) -> dict[str, bytes]:
        query = select(keyrings.c.name, keyrings.c.body).where(keyrings.c.account == login.account)
        with self._engine.begin() as connection:
            return {row.name: row.body for row in connection.execute(query)}

    def put_keyring(self, login: AuthenticatedDevice, name: str, body: bytes) -> None:
        key = {"account": login.account, "name": name}
        with account_transaction(self._engine, login) as connection:
            old = connection.scalar(select(keyrings.c.body).filter_by(**key))
            if old is None:
                _require_room(connection, login, keyrings, self._policy.keyrings)
                self._charge(connection, login, len(body) + ROW_BYTES)
                connection.execute(insert(keyrings), {**key, "body": body})
            else:
                self._charge(connection, login, len(body) - len(old))
                connection.execute(update(keyrings).filter_by(**key).values(body=body))

    def _charge(self, connection: Connection, login: AuthenticatedDevice, size: int) -> None:
        """Add `size` to the account's used bytes. Raises Refusal if that exceeds the quota."""
        charged = (
            update(accounts)
            .where(accounts.c.name == login.account)
            .values(used_bytes=accounts.c.used_bytes + size)
            .returning(accounts.c.used_bytes)
        )
        if connection.execute(charged).scalar_one() > self._policy.quota_bytes and size > 0:
            raise Refusal(
                507,
                f"The account's quota of {self._policy.quota_bytes / 2**20:,.0f} MiB is used up. "
                "The relay's operator can raise it with --quota-mib.",
            )


def _require_room(
    connection: Connection, login: AuthenticatedDevice, table: Table, limit: int
) -> None:
    count = select(func.count()).where(table.c.account == login.account)
    if connection.execute(count).scalar_one() >= limit:
        raise Refusal(507, f"An account holds at most {limit} {table.name}. Use a new account.")
