"""Are we faster, and did anything break?"""

from dash import html

from ...text import counted, percent, quantity
from ..board import Group
from ..figures.spark import line_spark
from ..parts import Node, Page, box, button, commit_link, day, heading, notice, pill, runner_name, tile
from ..standings import RECENT_POINTS, Standing, standings
from ..visit import Visit
from ..widgets import spark
from .event_card import event_card, measure_of, size_of

_MOST_EVENTS = 3
_MOST_RUNNERS = 4


def overview(visit: Visit) -> Page:
    board = visit.board
    newest = board.newest
    latest = ["Newest result: ", commit_link(visit, newest), f" {newest.subject} · {day(newest.date)}"]
    cards = [_card(visit, board.groups[name], own) for name, own in standings(board).items() if own]
    return Page(
        "Overview",
        [
            heading(_headline(visit), latest),
            box("tiles", *_tiles(visit)),
            *_warnings(visit),
            box("cards", *cards),
            *_events(visit),
        ],
    )


def _headline(visit: Visit) -> str:
    board = visit.board
    current = [each for each in board.health.values() if not board.staleness(each.track)] or [*board.health.values()]
    if silent := [each for each in current if not each.measured]:
        return f"{silent[0].state.capitalize()} on {silent[0].track.name}"
    failing = {series.name for each in current for series in each.failing}
    troubles = [
        *([counted(len(failing), "failing case")] if failing else []),
        *([counted(len(board.open_regressions), "open regression")] if board.open_regressions else []),
    ]
    if troubles:
        doubtful = sum(not event.confirmed for event in board.open_regressions)
        return " and ".join(troubles) + (f" ({doubtful:,} unconfirmed)" if doubtful else "")
    has_trend = any(len(track.positions) > 1 for track in board.tracks.values())
    return "Nothing is broken, and no regression is open" if has_trend else "No trend yet"


def _tiles(visit: Visit) -> list[Node]:
    board, urls = visit.board, visit.urls
    regressions = board.open_regressions
    failing = [series for each in board.health.values() for series in each.failing]
    stale = [track.name for track in board.tracks.values() if board.staleness(track)]
    gains = [event for event in board.events if event.kind == "improvement" and not event.is_control]
    newest_gain = max((event.commit for event in gains), key=lambda commit: commit.position, default=None)
    broken_runners = ", ".join(dict.fromkeys(series.track.runner for series in failing))
    return [
        _speed_tile(visit),
        tile(
            "Open regressions",
            f"{len(regressions):,}",
            f"worst: {size_of(regressions[0].worst)} {measure_of(regressions[0].worst)}"
            if regressions
            else "none on any runner",
            "bad" if regressions else "",
            urls.to("regressions"),
        ),
        tile(
            "Failing cases",
            f"{len({series.name for series in failing}):,}",
            f"on {broken_runners}" if failing else "none in the newest runs",
            "bad" if failing else "",
            urls.to("runners"),
        ),
        tile(
            "Improvements",
            f"{len(gains):,}",
            f"newest at {newest_gain.short}" if newest_gain else "none found yet",
            href=urls.to("regressions", state="improved"),
        ),
        tile(
            "Runners up to date",
            f"{len(board.tracks) - len(stale)} of {len(board.tracks)}",
            f"{stale[0]} is stale" if len(stale) == 1 else f"{len(stale) or 'none'} are stale",
            "warn" if stale else "",
            urls.to("runners"),
        ),
    ]


def _speed_tile(visit: Visit) -> Node:
    main = next(iter(visit.board.tracks.values()))
    speedups = [
        each.value
        for own in standings(visit.board).values()
        for each in own
        if each.track is main and each.value and each.line.matrix.against
    ]
    if not speedups:
        return None
    ahead = sum(speedup > 1 for speedup in speedups)
    spread = " to ".join(dict.fromkeys(quantity(extreme(speedups), "ratio") for extreme in (min, max)))
    tone = "good" if ahead == len(speedups) else ""
    return tile("Faster than baseline", f"{ahead} of {len(speedups)}", f"{spread} on {main.name}", tone)


def _warnings(visit: Visit) -> list[Node]:
    board, runners = visit.board, visit.urls.to("runners")
    warnings = [
        notice(f"{each.track.name}: {each.state} at {each.commit.short}, its newest commit.", "bad")
        for each in board.health.values()
        if not each.measured
    ]
    if paths := {problem.path for problem in board.history.problems}:
        text = f"{counted(len(paths), 'file')} could not be read whole. "
        warnings.append(notice([text, html.A("See why", href=runners)], "warn"))
    if len(board.tracks) > 1 and all(len(track.positions) == 1 for track in board.tracks.values()):
        advice = "If they are one piece of hardware, join them under [aliases] in kernelwatch.toml."
        warnings.append(notice(f"There is no trend, because each runner has measured only one commit. {advice}"))
    return warnings


def _card(visit: Visit, group: Group, own: list[Standing]) -> Node:
    link = visit.urls.to("family", group.name)
    current = [each for each in own if not visit.board.staleness(each.track)]
    shown = own if len(own) <= _MOST_RUNNERS else (current or own)[:_MOST_RUNNERS]
    left_out = len(own) - len(shown)
    others = counted(left_out, "more runner" if len(current) > len(shown) else "stale runner")
    return box(
        "card alarm" if any(each.failing for each in own) else "card",
        html.H2(html.A(group.title, href=link)),
        *(_standing(visit, each) for each in shown),
        html.A(f"and {others}", href=link, className="caption") if left_out else None,
    )


def _standing(visit: Visit, standing: Standing) -> Node:
    line, track = standing.line, standing.track
    stale = visit.board.staleness(track)
    flags = [
        pill(f"{len(standing.failing):,} failing", "bad") if standing.failing else None,
        pill(counted(standing.open_regressions, "open regression"), "bad") if standing.regressed else None,
        pill(stale, "warn") if stale else None,
        pill("PyTorch path") if standing.backend == "pytorch" else None,
    ]
    # The last good value of something that now fails is no longer news.
    figure = box("figure muted" if standing.failing else "figure", quantity(standing.value, line.trend.unit))
    has_trend = len(line.trend.values) > 1
    trend = spark(line_spark(line, visit.board.colour(track), RECENT_POINTS)) if has_trend else None
    return html.A(
        [
            box("row flags", runner_name(visit, track), *flags),
            box("level", box("", figure, _movement(visit, standing)), trend if has_trend else _share(visit, standing)),
            html.Small(_meaning(standing)),
            _share(visit, standing) if has_trend else None,
        ],
        href=visit.urls.to("family", standing.group.name, runner=track.name),
        className="standing",
    )


def _share(visit: Visit, standing: Standing) -> Node:
    share = standing.roofline_share
    if share is None:
        return None
    filled = html.I(style={"width": f"{min(share, 1):.1%}", "background": visit.board.colour(standing.track)})
    return box("share", box("meter", filled), html.Small(f"{quantity(share, 'share')} of roofline"))


def _movement(visit: Visit, standing: Standing) -> Node:
    if standing.moved is None:
        return None
    columns = standing.line.trend.columns[-RECENT_POINTS:]
    better = (standing.moved > 1) == standing.higher_is_better
    kind = "improvement" if better else "regression"
    # Noise gets no colour: only a move that some change in that stretch accounts for.
    found = any(
        each.kind == kind and each.state == "open" and each.column > columns[0] for each in standing.line.changes
    )
    tone = (
        ("good" if better else "bad")
        if found and abs(standing.moved - 1) > visit.board.history.settings.threshold
        else "muted"
    )
    moved = percent(standing.moved) if standing.moved < 2 else f"{standing.moved - 1:+,.0%}"
    return html.Span(f"{moved} over {len(columns)} results", className=f"movement {tone}")


def _meaning(standing: Standing) -> str:
    matrix, trend = standing.line.matrix, standing.line.trend
    if standing.value is None:
        return "never measured"
    if standing.group.is_family:
        names = matrix.against.split(" or ") if matrix.against else []
        over = f"over {'the best of ' * (len(names) > 1)}{', '.join(names)}" if names else "no baseline"
        return f"{over} · {counted(int(trend.cases[-1]), 'case')}"
    direction = "higher is better" if standing.higher_is_better else "lower is better"
    count = int(trend.cases[-1])
    return f"{trend.average} of {count:,} series · {direction}" if count > 1 else direction


def _events(visit: Visit) -> list[Node]:
    board = visit.board
    if board.open_regressions:
        title, events, link = "Worst open regressions", board.open_regressions, visit.urls.to("regressions")
    else:
        ours = (event for event in board.events if not event.is_control)
        events = sorted(ours, key=lambda event: -event.commit.position)
        title, link = "Newest changes", visit.urls.to("regressions", state="all")
    if not events:
        return []
    cards = (event_card(visit, event) for event in events[:_MOST_EVENTS])
    return [heading(title, None, button("See all", link), level=html.H2), *cards]
