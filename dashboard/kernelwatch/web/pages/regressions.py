"""The list of events, and one event in full."""

from dash import html

from ...analysis.causes import outcome_of
from ...analysis.changes import Change
from ...analysis.events import Event
from ..event_filter import STATES, chosen_state, named_event, narrowed_events, one_page
from ..figures.marks import tone_of
from ..parts import Node, Page, box, button, day, empty, heading, number, words
from ..visit import Visit
from ..widgets import Cell, Column, segments, select, table
from .event_card import MEASURES, compare_link, event_card, is_explained, series_label, series_link, size_of
from .evidence import Side, evidence_table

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
        return _event(visit, named_event(visit))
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


def _event(visit: Visit, event: Event) -> Page:
    worst = event.worst
    title = f"{event.kind.capitalize()} at {event.commit.short}"
    sides = [
        Side(commit.short, outcome_of(evidence, worst.series.implementation), evidence)
        for commit, evidence in zip((event.previous_commit, event.commit), worst.evidence, strict=True)
    ]
    columns: list[Column] = [
        {"label": "runner"},
        {"label": visit.board.group_noun},
        {"label": "series", "prose": True},
        {"label": "measure"},
        {"label": "before", "numeric": True},
        {"label": "after", "numeric": True},
        {"label": "change", "numeric": True, "unit": "ratio"},
        {"label": "state"},
        {"label": "cause", "prose": True},
    ]
    return Page(
        title,
        [
            heading(title, None, button("All regressions", visit.urls.to("regressions"))),
            event_card(visit, event, whole=True),
            evidence_table(f"{series_label(worst.series)} on {worst.series.track.name}", *sides),
            table("series", "Series that changed", columns, [_row(visit, change) for change in event.changes]),
            _suspects(visit, event),
        ],
    )


def _row(visit: Visit, change: Change) -> list[Cell]:
    series = change.series
    size = words(size_of(change), tone_of(Event([change])), compare_link(visit, change))
    return [
        {"text": series.track.name, "colour": visit.board.colour(series.track)},
        words(visit.board.groups[series.group].title),
        words(series_label(series), href=series_link(visit, series)),
        words(MEASURES[series.measure] if series.implementation else None),
        number(change.before, series.unit),
        number(change.after, series.unit),
        size if change.ratio is None else {**size, "value": change.ratio},
        words(
            (change.state if change.kind == "regression" else "improved")
            + ("" if change.confirmed else ", unconfirmed")
        ),
        words(change.cause.text if is_explained(change) else None),
    ]


def _suspects(visit: Visit, event: Event) -> Node:
    if len(event.worst.range) < 2 or not event.suspects:
        return None
    project = visit.board.history.project
    rows: list[list[Cell]] = [
        [
            words(each.hash[:8], href=project.commit_url(each.hash) or ""),
            words(each.subject),
            words(each.author),
            {"text": day(each.date), "value": each.date},
        ]
        for each in event.suspects
    ]
    columns: list[Column] = [
        {"label": "commit"},
        {"label": "subject", "prose": True},
        {"label": "author"},
        {"label": "date"},
    ]
    return table("suspects", "Commits that may hold it", columns, rows)
