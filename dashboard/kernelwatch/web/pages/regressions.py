"""The list of events."""

from dash import html

from ..event_filter import STATES, chosen_state, named_event, narrowed_events, one_page
from ..parts import Node, Page, box, button, empty, heading
from ..visit import Visit
from ..widgets import segments, select
from .event import event_page
from .event_card import event_card

_PAGE_SIZE = 10
_NONE = {
    "open": "No open regressions",
    "recovered": "No regression has recovered",
    "accepted": "No regression has been accepted",
    "improved": "No improvements",
    "baselines": "No baseline has moved",
    "all": "No changes",
}


def regressions(visit: Visit) -> Page:
    if visit.address.name:
        return event_page(visit, named_event(visit))
    board, address, state = visit.board, visit.address, chosen_state(visit)
    narrowed = narrowed_events(visit)
    by_state = {name: list(filter(admits, narrowed)) for name, admits in STATES.items()}
    events, page, pages = one_page(visit, by_state[state], _PAGE_SIZE)
    states = [
        (name, f"{name.capitalize()} {len(own):,}") for name, own in by_state.items() if own or name in (state, "open")
    ]
    runners = [("", "All"), *((name, name) for name in board.tracks)]
    families = [("", "All"), *((name, group.title) for name, group in board.groups.items())]
    filters = box(
        "row",
        segments("state", "State", state, states, clears=["page"]),
        select("runner", "Runner", address.get("runner"), runners, clears=["page"]),
        select("family", board.group_noun.capitalize(), address.get("family"), families, ["page"]),
    )
    feed = visit.urls.to("feed.atom", runner=address.get("runner"), family=address.get("family"))
    subscribe = html.A("Atom feed", href=feed, target="_blank", className="button")
    body = [event_card(visit, event) for event in events] or [_nothing(visit, state)]
    subtitle = "Series that step at the same commit are one event. The worst come first."
    return Page(
        "Regressions", [heading("Regressions", subtitle, subscribe), filters, *body, _pager(visit, page, pages)]
    )


def _nothing(visit: Visit, state: str) -> Node:
    track = visit.track()
    unwell = [each for each in visit.board.health.values() if each.state != "ok" and track in (None, each.track)]
    if unwell and state == "open":
        said = "; ".join(f"{each.track.name}: {each.state} at {each.commit.short}" for each in unwell)
        return empty("No step was found, but not all is well", f"{said}.", button("Runners", visit.urls.to("runners")))
    if track or visit.address.get("family"):
        return empty(f"{_NONE[state]} here", "Filters are on.", button("Clear them", visit.here(runner="", family="")))
    return empty(_NONE[state], "Changes appear here as results arrive, with no need to reload.")


def _pager(visit: Visit, page: int, pages: int) -> Node:
    if pages == 1:
        return None
    return box(
        "row",
        button("Previous", visit.here(page=str(page - 1))) if page > 1 else None,
        html.Span(f"Page {page} of {pages}", className="muted"),
        button("Next", visit.here(page=str(page + 1))) if page < pages else None,
    )
