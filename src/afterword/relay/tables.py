"""The relay's tables as the latest migration leaves them. Times are Unix seconds."""

from sqlalchemy import BigInteger, Column, ForeignKey, LargeBinary, MetaData, String, Table

metadata = MetaData()


def _account(*, primary_key: bool = True) -> Column[str]:
    return Column(
        "account",
        String,
        ForeignKey("accounts.name", ondelete="CASCADE"),
        primary_key=primary_key,
        nullable=False,
        index=not primary_key,
    )


accounts = Table(
    "accounts",
    metadata,
    Column("name", String, primary_key=True),
    Column("password_hash", String, nullable=False),
    Column("used_bytes", BigInteger, nullable=False),
)
invitations = Table(
    "invitations",
    metadata,
    Column("code_hash", String, primary_key=True),
    Column("expires", BigInteger, nullable=False),
)
logins = Table(
    "logins",
    metadata,
    Column("id", String, primary_key=True),
    _account(primary_key=False),
    Column("name", String, nullable=False),
    Column("token_hash", String, nullable=False, unique=True),
    Column("created", BigInteger, nullable=False),
    Column("seen", BigInteger, nullable=False),
)
streams = Table(
    "streams",
    metadata,
    _account(),
    Column("device", String, primary_key=True),
    Column("head", BigInteger, nullable=False),
)
batches = Table(
    "batches",
    metadata,
    _account(),
    Column("device", String, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)
keyrings = Table(
    "keyrings",
    metadata,
    _account(),
    Column("name", String, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)
rates = Table(
    "rates",
    metadata,
    Column("bucket", String, primary_key=True),
    Column("ends", BigInteger, nullable=False),
    Column("uses", BigInteger, nullable=False),
)
