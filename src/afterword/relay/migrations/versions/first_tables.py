"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Column, ForeignKey, LargeBinary, String

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "accounts",
        Column("name", String, primary_key=True),
        Column("password_hash", String, nullable=False),
        Column("used_bytes", BigInteger, nullable=False),
    )
    op.create_table(
        "invitations",
        Column("code_hash", String, primary_key=True),
        Column("expires", BigInteger, nullable=False),
    )
    op.create_table(
        "logins",
        Column("id", String, primary_key=True),
        Column("account", String, _owner(), nullable=False, index=True),
        Column("name", String, nullable=False),
        Column("token_hash", String, nullable=False, unique=True),
        Column("created", BigInteger, nullable=False),
        Column("seen", BigInteger, nullable=False),
    )
    op.create_table(
        "streams",
        Column("account", String, _owner(), primary_key=True),
        Column("device", String, primary_key=True),
        Column("head", BigInteger, nullable=False),
    )
    op.create_table(
        "batches",
        Column("account", String, _owner(), primary_key=True),
        Column("device", String, primary_key=True),
        Column("number", BigInteger, primary_key=True),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_table(
        "keyrings",
        Column("account", String, _owner(), primary_key=True),
        Column("name", String, primary_key=True),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_table(
        "rates",
        Column("bucket", String, primary_key=True),
        Column("ends", BigInteger, nullable=False),
        Column("uses", BigInteger, nullable=False),
        # Every request counts here, and a count is not worth a flush to disk.
        prefixes=["UNLOGGED"] if op.get_bind().dialect.name == "postgresql" else [],
    )


def _owner() -> ForeignKey:
    return ForeignKey("accounts.name", ondelete="CASCADE")
