"""Sync transport for a relay that this device is logged in to."""

from base64 import b64decode
from collections.abc import Iterator, Sequence
from itertools import groupby

from afterword.runtime.workspace import Workspace
from afterword.store.sync.batches import BatchSlot
from afterword.sync.relay_client import RelayClient, validate_name
from afterword.sync.relay_logins import LoginStore
from afterword.sync.transport import UPGRADE_NOTICE

_MAX_BATCHES = 5_000_000


class RelayTransport:
    """The `Transport` for a relay that this device is logged in to."""

    def __init__(self, url: str, workspace: Workspace) -> None:
        login = LoginStore(workspace.runtime.locations).find(url)
        self._relay = RelayClient(login.url, login.token)
        self._has_upgrade_notice = False

    def slots(self) -> dict[BatchSlot, str]:
        heads = self.heads()
        self._has_upgrade_notice = bool(heads.pop(UPGRADE_NOTICE, 0))
        with self._relay.translate_errors():
            if sum(map(abs, heads.values())) > _MAX_BATCHES:
                raise ValueError("too many batches")
        return {BatchSlot(device, n + 1): "" for device, head in heads.items() for n in range(head)}

    def read(self, slots: Sequence[BatchSlot]) -> Iterator[tuple[BatchSlot, bytes]]:
        # One paginated read fetches a run of consecutive numbers.
        for _, run in groupby(enumerate(slots), lambda x: (x[1].device, x[1].number - x[0])):
            requested = [slot for _, slot in run]
            received = self.get(requested[0].device, requested[0].number)
            for slot, (_, blob) in zip(requested, received, strict=False):
                yield slot, blob

    def heads(self) -> dict[str, int]:
        """Return each device's highest batch number."""
        with self._relay.translate_errors():
            reply = self._relay.call("GET", "/v1/streams")
            return {validate_name(device): int(head) for device, head in reply.items()}

    def get(self, device: str, first: int) -> Iterator[tuple[int, bytes]]:
        """Yield a device's batches with their numbers, from `first` on, page by page."""
        more = True
        while more:
            with self._relay.translate_errors():
                reply = self._relay.call(
                    "GET", f"/v1/streams/{validate_name(device)}?first={first}"
                )
                page = [
                    (int(each["number"]), _decode_base64(each["body"])) for each in reply["batches"]
                ]
                more = reply["more"]
                if more and page[-1][0] < first:
                    raise ValueError("the pages go round in a circle")
            yield from page
            first = page[-1][0] + 1 if page else first

    def put(self, device: str, number: int, batch: bytes) -> tuple[BatchSlot, str]:
        with self._relay.translate_errors():
            self._relay.call("PUT", f"/v1/streams/{validate_name(device)}/{number}", batch)
        return BatchSlot(device, number), ""

    def keyrings(self) -> dict[str, bytes]:
        with self._relay.translate_errors():
            reply = self._relay.call("GET", "/v1/keyrings")
            return {validate_name(name): _decode_base64(blob) for name, blob in reply.items()}

    def put_keyring(self, name: str, blob: bytes) -> None:
        with self._relay.translate_errors():
            self._relay.call("PUT", f"/v1/keyrings/{validate_name(name)}", blob)

    def ensure_upgrade_notice(self) -> None:
        if not self._has_upgrade_notice:
            self.put(UPGRADE_NOTICE, 1, UPGRADE_NOTICE.encode())
            self._has_upgrade_notice = True

    def close(self) -> None:
        self._relay.close()


def _decode_base64(text: str) -> bytes:
    return b64decode(text, validate=True)
