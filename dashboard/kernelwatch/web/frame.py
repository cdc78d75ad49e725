"""Chooses the page that an address names, and puts the navigation round it."""

import logging
from collections.abc import Callable

from dash import html

from .pages.commit import commit
from .pages.compare import compare
from .pages.family import family
from .pages.overview import overview
from .pages.regressions import regressions
from .pages.report import report
from .pages.runners import problems_table, runners
from .parts import Node, Page, box, button, empty, notice, pill
from .standings import standings
from .urls import NotFound
from .visit import Visit
from .widgets import Widget, command

PAGES: dict[str, Callable[[Visit], Page]] = {
    "": overview,
    "family": family,
    "regressions": regressions,
    "commit": commit,
    "compare": compare,
    "report": report,
    "runners": runners,
}

_log = logging.getLogger(__name__)


def page_for(visit: Visit) -> Page:
    address = visit.address
    try:
        if address.page not in PAGES:
            raise NotFound(f"There is no page “/{address.page}”.")
        if not visit.board.tracks and address.page != "report":
            return _no_results(visit)
        return PAGES[address.page](visit)
    except NotFound as missing:
        return _sorry(visit, "Not found", str(missing))
    except Exception:
        _log.exception("Drawing %r failed", address)
        return _sorry(visit, "This page could not be drawn", "The fault is kernelwatch's, and the server's log has it.")


def _sorry(visit: Visit, title: str, why: str) -> Page:
    address = visit.address
    bare = visit.urls.to(address.page, address.name) if address.params and address.page in PAGES else None
    ways = box("row", bare and button("Try without the options", bare), button("Overview", visit.urls.to()))
    return Page(title, [empty(title, why, ways, level=html.H1)])


def _no_results(visit: Visit) -> Page:
    advice = "Measure a commit, and it will appear here by itself."
    start = empty("No results yet", advice, command("", "kernelwatch run"), level=html.H1)
    return Page("No results yet", [start, problems_table(visit)])


def frame(visit: Visit, page: Page, fault: str | None) -> Node:
    stuck = notice(f"New results are not being picked up: {fault}", "bad") if fault else None
    body = [part for part in (stuck, *page.body) if part is not None]
    side = html.Header(box("", _brand(visit), _navigation(visit), _footer(visit)), className="side")
    skip = html.A("Skip to the content", href="#main", className="skip")
    return box("frame", skip, side, html.Main(body, id="main", tabIndex=-1))


def _brand(visit: Visit) -> Node:
    icon = html.Img(src=visit.urls.to("assets/icon.svg"), alt="", width=24, height=24)
    return html.A([icon, visit.board.history.project.name], href=visit.urls.to(), className="brand")


def _navigation(visit: Visit) -> Node:
    board, address = visit.board, visit.address
    section = {"commit": "compare", "report": "compare"}.get(address.page, address.page)

    def link(text: str, page: str, name: str = "", flag: Node = None) -> Node:
        current: dict[str, Node] = {"aria-current": "page"} if page == section and name in ("", address.name) else {}
        return html.A([html.Span(text), flag], href=visit.urls.to(page, name), **current)

    def broken(name: str) -> Node:
        return pill("failing", "bad") if any(each.failing for each in standings(board)[name]) else None

    count = len(board.open_regressions)
    return html.Nav(
        [
            link("Overview", ""),
            link("Regressions", "regressions", flag=pill(f"{count:,}", "bad") if count else None),
            link("Compare", "compare"),
            link("Runners", "runners"),
            *([html.H2("Families" if board.history.families else "Modules")] if board.groups else []),
            *(link(group.title, "family", name, broken(name)) for name, group in board.groups.items()),
        ]
    )


def _footer(visit: Visit) -> Node:
    urls, address = visit.urls, visit.address
    twin = urls.to(f"api/{address.page or 'overview'}", address.name, **address.params)
    links = {"JSON": twin, "Feed": urls.to("feed.atom"), "Badge": urls.to("badge.svg")}
    return html.Footer(
        [Widget("Theme"), box("", *(html.A(text, href=to, target="_blank") for text, to in links.items()))]
    )
