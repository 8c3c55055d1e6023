"""The relay's limits: sizes, quotas and rates."""

from dataclasses import dataclass

# The sync protocol has the same two values, and a test compares them.
MAX_BATCH_BYTES = 4 * 2**20
NAME_PATTERN = r"[0-9a-z][0-9a-z_-]{0,63}"

MAX_KEYRING_BYTES = 64 * 2**10
MAX_JSON_BYTES = 8 * 2**10
PAGE_BATCHES = 200
PAGE_BYTES = MAX_BATCH_BYTES
# Charged for each row, so that tiny batches cannot fill the disk within the quota.
ROW_BYTES = 256
LOGIN_WINDOW_SECONDS = 15 * 60
INVITATION_DAYS = 7


@dataclass(frozen=True)
class Policy:
    """The configurable limits. Every replica must have the same ones."""

    open_registration: bool = False
    quota_bytes: int = 1024 * 2**20
    requests_per_minute: int = 1200
    failed_logins_per_account: int = 10
    logins_per_address: int = 30
    devices: int = 250
    streams: int = 1000
    keyrings: int = 250
    body_seconds: float = 120
