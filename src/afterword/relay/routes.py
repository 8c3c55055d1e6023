"""The HTTP interface. The account always comes from the token, and never from the request."""

import ipaddress
from base64 import b64encode
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

from afterword.relay.accounts import NOT_LOGGED_IN, Accounts, AuthenticatedDevice, Device, Grant
from afterword.relay.blobs import BlobStore
from afterword.relay.errors import Refusal
from afterword.relay.policy import NAME_PATTERN

_MAX_BATCH_NUMBER = 2**53
_BINARY_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}

Name = Annotated[str, Path(pattern=f"^{NAME_PATTERN}$")]


# The request and response bodies. Their names and any docstrings are published in openapi.json.
class Credentials(BaseModel):
    account: str = Field(pattern=r"^[0-9a-z][0-9a-z_.@+-]{0,63}$")
    password: str = Field(min_length=1, max_length=512)
    device: str = Field(pattern=r"^[^\x00-\x1f\x7f]{1,64}$", description="A name for people.")


class Registration(Credentials):
    password: str = Field(min_length=12, max_length=512)
    invitation: str = Field(default="", max_length=128)


class Batch(BaseModel):
    number: int
    body: str = Field(description="Base64.")


class Page(BaseModel):
    batches: list[Batch]
    more: bool


def router(accounts: Accounts, blobs: BlobStore) -> APIRouter:
    """Build the `/v1` routes."""
    routes = APIRouter(prefix="/v1")
    bearer = Depends(HTTPBearer(auto_error=False))

    def admit(
        authorization: Annotated[HTTPAuthorizationCredentials | None, bearer],
    ) -> AuthenticatedDevice:
        if authorization is None:
            raise Refusal(401, NOT_LOGGED_IN)
        return accounts.authenticate(authorization.credentials)

    caller = Depends(admit)

    async def read(request: Request, _login: Annotated[AuthenticatedDevice, caller]) -> bytes:
        """Read the body after authentication, so that anonymous clients cannot fill memory."""
        return await request.body()

    upload = Depends(read)

    @routes.post("/accounts", status_code=201)
    def register(body: Registration, request: Request) -> Grant:
        """Make an account, and log this device in."""
        return accounts.register(
            body.account, body.password, body.device, body.invitation, _address(request)
        )

    @routes.post("/devices", status_code=201)
    def log_in(body: Credentials, request: Request) -> Grant:
        """Log a device in. The token is shown only this once."""
        return accounts.log_in(body.account, body.password, body.device, _address(request))

    @routes.get("/devices")
    def list_devices(login: Annotated[AuthenticatedDevice, caller]) -> list[Device]:
        """The devices that are logged in."""
        return accounts.devices(login)

    @routes.delete("/devices/{device_id}", status_code=204)
    def revoke(device_id: Name, login: Annotated[AuthenticatedDevice, caller]) -> None:
        """Revoke a device's token. An id that the account does not have changes nothing."""
        accounts.revoke(login, device_id)

    @routes.get("/streams")
    def heads(login: Annotated[AuthenticatedDevice, caller]) -> dict[str, int]:
        """Each device's highest batch number."""
        return blobs.heads(login)

    @routes.get("/streams/{device}")
    def pull(
        device: Name,
        login: Annotated[AuthenticatedDevice, caller],
        first: Annotated[int, Query(ge=1, le=_MAX_BATCH_NUMBER)] = 1,
    ) -> Page:
        """One page of a device's batches, from the number `first` on."""
        rows, more = blobs.page(login, device, first)
        return Page(batches=[Batch(number=n, body=_base64(body)) for n, body in rows], more=more)

    @routes.put("/streams/{device}/{number}", status_code=204, openapi_extra=_BINARY_BODY)
    def push(
        device: Name,
        number: Annotated[int, Path(ge=1, le=_MAX_BATCH_NUMBER)],
        login: Annotated[AuthenticatedDevice, caller],
        body: Annotated[bytes, upload],
    ) -> None:
        """Append the next batch. The same bytes again succeed; other bytes or a hole get 409."""
        blobs.put(login, device, number, body)

    @routes.get("/keyrings")
    def keyrings(login: Annotated[AuthenticatedDevice, caller]) -> dict[str, str]:
        """Every keyring in Base64, by name."""
        return {name: _base64(body) for name, body in blobs.keyrings(login).items()}

    @routes.put("/keyrings/{name}", status_code=204, openapi_extra=_BINARY_BODY)
    def put_keyring(
        name: Name, login: Annotated[AuthenticatedDevice, caller], body: Annotated[bytes, upload]
    ) -> None:
        """Store a keyring, in place of any that has the name."""
        blobs.put_keyring(login, name, body)

    return routes


def _base64(body: bytes) -> str:
    return b64encode(body).decode()


def _address(request: Request) -> str:
    """Return the client's address as a key for rate limits."""
    try:
        address = ipaddress.ip_address(request.client.host if request.client else "")
    except ValueError:
        return "unknown"
    if isinstance(address, ipaddress.IPv6Address):
        # One subscriber has a whole /64.
        return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
    return str(address)
