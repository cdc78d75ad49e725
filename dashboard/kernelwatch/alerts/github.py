"""GitHub's REST API, as far as one comment and one commit status need it."""

import time
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Literal, NamedTuple

import httpx

from .delivery import TIMEOUT_SECONDS, DeliveryError, check_address, seconds_header, send

State = Literal["success", "failure", "error"]

MARKER = "<!-- kernelwatch -->\n"
_CONTEXT = "kernelwatch"
_LONGEST_DESCRIPTION = 140
_MOST_FILES_LISTED = 3000
_ADVICE = {
    401: "check GITHUB_TOKEN",
    403: "the token needs the permissions pull-requests: write and statuses: write, which a fork's own run never has",
    404: "check the repository's name, and that the token may see it",
}


class Refused(DeliveryError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class ChangedFiles(NamedTuple):
    paths: list[str]
    complete: bool


class GitHub:
    """One repository on github.com or on an Enterprise server."""

    def __init__(self, api: str, repository: str, token: str) -> None:
        check_address(api, "--api-url")
        if not (token.isascii() and token.isprintable()):
            raise DeliveryError("GITHUB_TOKEN holds characters that no token has")
        self._token = token
        self._api = api.rstrip("/")
        self._repository = f"{self._api}/repos/{repository}"
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
        self._client = httpx.Client(headers=headers, timeout=TIMEOUT_SECONDS, follow_redirects=True)

    def close(self) -> None:
        self._client.close()

    def pull_requests_at(self, commit: str) -> list[int]:
        """Find the open pull requests whose head this is. Asking by commit would miss those from forks."""
        pulls = self._pages(f"{self._repository}/pulls", state="open")
        return [pull["number"] for pull in pulls if pull["head"]["sha"] == commit]

    def changed_files(self, pull_request: int) -> ChangedFiles:
        files = list(self._pages(f"{self._repository}/pulls/{pull_request}/files"))
        paths = [file[key] for file in files for key in ("previous_filename", "filename") if key in file]
        return ChangedFiles(paths, complete=len(files) < _MOST_FILES_LISTED)

    def keep_comment(self, pull_request: int, text: str, *, create: bool) -> Literal["created", "updated", "left"]:
        """Bring our comment up to date. Where there is none yet, `create` says whether to start one."""
        body = MARKER + text
        comment = self._our_comment(pull_request)
        if comment is None and create:
            url = f"{self._repository}/issues/{pull_request}/comments"
            self._send("POST", url, {"body": body}, lambda: self._our_comment(pull_request) is not None)
            return "created"
        if comment is None or comment["body"].strip() == body.strip():
            return "left"
        self._send("PATCH", f"{self._repository}/issues/comments/{comment['id']}", {"body": body})
        return "updated"

    def set_status(self, commit: str, state: State, description: str, link: str | None) -> None:
        if len(description) > _LONGEST_DESCRIPTION:
            description = description[: _LONGEST_DESCRIPTION - 1] + "…"
        # GitHub refuses a description that holds characters of four bytes.
        description = "".join(character if ord(character) <= 0xFFFF else "?" for character in description)
        status = {"context": _CONTEXT, "state": state, "description": description, "target_url": link}

        def arrived() -> bool:
            newest_first = self._pages(f"{self._repository}/commits/{commit}/statuses")
            newest = next((found for found in newest_first if found["context"] == _CONTEXT), {})
            return all(newest.get(key) == value for key, value in status.items())

        self._send("POST", f"{self._repository}/statuses/{commit}", status, arrived)

    def _our_comment(self, pull_request: int) -> dict[str, Any] | None:
        """Anyone can paste the marker, so the author must match too."""
        for comment in self._pages(f"{self._repository}/issues/{pull_request}/comments"):
            if (comment.get("body") or "").startswith(MARKER):
                author = comment.get("user") or {}
                if author.get("login") == self._login if self._login else author.get("type") == "Bot":
                    return comment
        return None

    @cached_property
    def _login(self) -> str | None:
        """Return whose token this is, or None for a workflow's or an app's, which may not ask."""
        try:
            return str(_json(self._get(f"{self._api}/user"), dict)["login"])
        except Refused as error:
            if error.status != 403:
                raise
            return None

    def _pages(self, url: str, **query: str) -> Iterator[dict[str, Any]]:
        page: httpx.URL | None = httpx.URL(url, params={**query, "per_page": 100})
        while page:
            response = self._get(str(page))
            yield from _json(response, list)
            following = response.links.get("next")
            page = response.url.join(following["url"]) if following else None
            if page and (page.scheme, page.netloc) != (response.url.scheme, response.url.netloc):
                raise DeliveryError("GitHub's next page is on another host, which will not be given the token")

    def _get(self, url: str) -> httpx.Response:
        response = self._send("GET", url)
        assert response
        return response

    def _send(
        self, method: str, url: str, body: Any = None, arrived: Callable[[], bool] | None = None
    ) -> httpx.Response | None:
        response = send(self._client, method, url, body, service="GitHub", throttle=_throttle, arrived=arrived)
        if response is None or response.is_success:
            return response
        said = " ".join(response.text.replace(self._token, "***").split())[:300]
        advice = _ADVICE.get(response.status_code)
        raise Refused(
            f"GitHub answered {response.status_code} to {method} {response.url.path} ({said})"
            + (f": {advice}" if advice else ""),
            response.status_code,
        )


def _json(response: httpx.Response, kind: type) -> Any:
    try:
        if isinstance(value := response.json(), kind):
            return value
    except ValueError:
        pass
    raise DeliveryError("the answer is not from GitHub's API: an Enterprise server's --api-url ends in /api/v3")


def _throttle(response: httpx.Response, attempt: int) -> float | None:
    """Follow the order that GitHub's documentation gives. Any other 403 is a matter of permissions."""
    if response.status_code not in (403, 429):
        return None
    if (seconds := seconds_header(response, "retry-after")) is not None:
        return seconds
    reset = seconds_header(response, "x-ratelimit-reset")
    if reset is not None and seconds_header(response, "x-ratelimit-remaining") == 0:
        return max(reset - time.time(), 0) + 1
    if response.status_code == 429 or "rate limit" in response.text.lower():
        return 60.0 * (1 << attempt)
    return None
