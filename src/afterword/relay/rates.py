"""Fixed-window rate limits. They are counted in the database, so they apply across replicas."""

from sqlalchemy import Connection, delete, text, update

from afterword.relay.errors import Refusal
from afterword.relay.tables import rates

_INCREMENT = text(
    """INSERT INTO rates (bucket, ends, uses) VALUES (:bucket, :ends, 1)
    ON CONFLICT (bucket) DO UPDATE SET
        uses = CASE WHEN rates.ends > :now THEN rates.uses + 1 ELSE 1 END,
        ends = CASE WHEN rates.ends > :now THEN rates.ends ELSE excluded.ends END
    RETURNING uses, ends"""
)


def spend(
    connection: Connection, bucket: str, *, limit: int, seconds: int, now: int, what: str
) -> None:
    """Count one use of the bucket. Raises Refusal if that exceeds the limit for the window."""
    values = {"bucket": bucket, "now": now, "ends": now + seconds}
    uses, ends = connection.execute(_INCREMENT, values).one()
    if uses > limit:
        wait = ends - now
        raise Refusal(429, f"Too many {what}. Try again in {wait} s.", retry_after=wait)


def refund(connection: Connection, bucket: str) -> None:
    """Undo one counted use of the bucket."""
    spent = update(rates).where(rates.c.bucket == bucket, rates.c.uses > 0)
    connection.execute(spent.values(uses=rates.c.uses - 1))


def sweep(connection: Connection, now: int) -> None:
    """Delete the buckets whose window has ended."""
    connection.execute(delete(rates).where(rates.c.ends <= now))
