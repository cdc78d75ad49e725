"""A short digest, sent to a Slack incoming webhook."""

import html
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import httpx

from .delivery import TIMEOUT_SECONDS, DeliveryError, check_address, seconds_header, send

_MOST_LINES = 8
# Escaping can make a line five times as long, and a section holds 3,000 characters.
_LONGEST_LINE = 300


class Digest(NamedTuple):
    title: str
    lines: Sequence[str]
    """The worst first."""
    link: str | None


def lines_of(digest: Digest) -> list[str]:
    left_out = len(digest.lines) - _MOST_LINES
    more = [f"… and {left_out:,} more"] if left_out > 0 else []
    return [digest.title, *(f"• {line}" for line in digest.lines[:_MOST_LINES]), *more]


def message(digest: Digest) -> dict[str, Any]:
    """Build the payload. Names go into plain text, where Slack reads no markup, links or mentions."""
    blocks: list[dict[str, Any]] = [
        {"type": "section", "text": {"type": "plain_text", "text": _plain(line), "emoji": False}}
        for line in lines_of(digest)
    ]
    if digest.link:
        link = {"type": "mrkdwn", "text": f"<{html.escape(digest.link, quote=False).replace('|', '%7C')}|Details>"}
        blocks.append({"type": "context", "elements": [link]})
    return {"text": _plain(digest.title), "mrkdwn": False, "blocks": blocks}


def post(webhook: str, digest: Digest) -> None:
    check_address(webhook, "SLACK_WEBHOOK_URL")
    with httpx.Client(timeout=TIMEOUT_SECONDS) as client:
        response = send(client, "POST", webhook, message(digest), service="Slack", throttle=_throttle)
    if response and not response.is_success:
        # Slack's reasons are single words. Anything longer is some proxy's page, which may quote the address.
        reason = f" ({response.text})" if re.fullmatch(r"[a-z_]{1,60}", response.text) else ""
        raise DeliveryError(f"Slack answered {response.status_code}{reason}: check SLACK_WEBHOOK_URL")


def _plain(text: str) -> str:
    return html.escape(text if len(text) <= _LONGEST_LINE else text[: _LONGEST_LINE - 1] + "…", quote=False)


def _throttle(response: httpx.Response, attempt: int) -> float | None:
    if response.status_code != 429:
        return None
    seconds = seconds_header(response, "retry-after")
    return 1 << attempt if seconds is None else seconds
