"""Send one HTTP request with retries, and never so that it takes effect twice."""

import sys
import time
from collections.abc import Callable
from typing import Any

import httpx

TIMEOUT_SECONDS = 30
_ATTEMPTS = 5
_LONGEST_WAIT_SECONDS = 15 * 60
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)

Throttle = Callable[[httpx.Response, int], float | None]
"""Given an answer and the number of earlier attempts: the seconds that the service asks us to wait, if it does."""


class DeliveryError(Exception):
    """A service did not take a request. The message holds no address and no header, since those can be secrets."""


def send(
    client: httpx.Client,
    method: str,
    url: str,
    body: Any = None,
    *,
    service: str,
    throttle: Throttle,
    arrived: Callable[[], bool] | None = None,
) -> httpx.Response | None:
    """Return the first answer that is neither throttling nor a server's fault.

    A POST whose answer is lost may have taken effect. It is sent again only if `arrived` finds that it did not, and
    None is returned if it did.
    """
    for attempt in range(_ATTEMPTS):
        wait: float = 2**attempt
        try:
            response = client.request(method, url, json=body)
        except httpx.RequestError as error:
            fault, in_doubt = f"gave no answer ({type(error).__name__})", not isinstance(error, _NEVER_SENT)
        else:
            asked = throttle(response, attempt)
            if asked is None and not response.is_server_error:
                return response
            fault, in_doubt = f"answered {response.status_code}", response.is_server_error
            wait = wait if asked is None else asked

        in_doubt = in_doubt and method == "POST"
        if in_doubt and arrived is None:
            raise DeliveryError(f"{service} {fault}. The message may have arrived, so it was not sent again")
        if wait > _LONGEST_WAIT_SECONDS:
            raise DeliveryError(f"{service} {fault} and asks for a wait of {wait / 60:.0f} minutes: try again then")
        if attempt < _ATTEMPTS - 1:
            print(f"{service} {fault}: trying again in {wait:.0f} s", file=sys.stderr)
            time.sleep(wait)
        if in_doubt and arrived and arrived():
            return None
    raise DeliveryError(f"{service} {fault}, {_ATTEMPTS} times over")


def seconds_header(response: httpx.Response, name: str) -> int | None:
    value = response.headers.get(name, "")
    return int(value) if value.isdecimal() else None


def check_address(address: str, source: str) -> None:
    try:
        url = httpx.URL(address)
        if url.scheme in ("http", "https") and url.host:
            return
    except httpx.InvalidURL:
        pass
    raise DeliveryError(f"{source} must be an address that starts with https://")
