"""One value for each case, laid out by its parameters."""

import math
from typing import NamedTuple

from ...text import quantity
from ..lines import in_order
from .style import Figure, as_text, axis, figure

_MOST_ROWS = 60


class Square(NamedTuple):
    parameters: dict[str, str]
    value: float
    link: str


def _rest(square: Square, names: list[str], across: str) -> str:
    return " ".join(
        f"{name}={square.parameters[name]}" for name in names if name != across and name in square.parameters
    )


def fullest(squares: list[Square], names: list[str]) -> str:
    """The parameter that, set across, gives few rows and few holes. Cases need not form a grid."""

    def cost(across: str) -> int:
        rows = len({_rest(square, names, across) for square in squares})
        return rows * rows * len({square.parameters.get(across) for square in squares})

    return min(names, key=cost)


def heat_map(squares: list[Square], names: list[str], across: str, unit: str, higher_is_better: bool) -> Figure | None:
    """Blue is better. A speedup turns orange below 1. None if there are too many rows to read."""
    placed = {(_rest(each, names, across), each.parameters.get(across, "–")): each for each in squares}
    rows, columns = (in_order(list(dict.fromkeys(labels))) for labels in zip(*placed, strict=True))
    if len(rows) > _MOST_ROWS:
        return None
    grid = [[placed.get((row, column)) for column in columns] for row in rows]
    by_ratio = unit != "share" and all(square.value > 0 for square in squares)

    def shade(square: Square) -> float:
        return (math.log(square.value) if by_ratio else square.value) * (1 if higher_is_better else -1)

    shades = list(map(shade, squares))
    low, high = (0, 1) if unit == "share" else (min(shades), max(shades))
    colours = ["var(--sunken)", "var(--heat-high)"]
    if unit == "ratio":
        high = max(-low, high, math.log(1.5))
        low, colours = -high, ["var(--heat-low)", *colours]
    trace = {
        "type": "heatmap",
        "z": [[square and round(shade(square), 4) for square in row] for row in grid],
        "text": [[as_text(quantity(square.value, unit)) if square else "" for square in row] for row in grid],
        "customdata": [[square and square.link for square in row] for row in grid],
        "meta": {"link": "{}"},
        "zmin": low,
        "zmax": max(high, low + 1e-9),
        "colorscale": [[at / (len(colours) - 1), colour] for at, colour in enumerate(colours)],
        "texttemplate": "%{text}",
        "textfont": {"color": "var(--text)", "size": 12},
        "hoverinfo": "none",
        "hoverongaps": False,
        "showscale": False,
        "xgap": 3,
        "ygap": 3,
    }

    def labelled(labels: list[str], longest: int) -> dict[str, object]:
        texts = [as_text(label, longest) for label in labels]
        return axis(tickvals=list(range(len(labels))), ticktext=texts, showgrid=False, ticks="")

    return figure(
        [trace],
        height=36 + min(64 * len(rows), max(320, 24 * len(rows))),
        xaxis={**labelled(columns, 20), "side": "top"},
        yaxis={**labelled(rows, 48), "autorange": "reversed"},
        margin={"l": 8, "r": 4, "t": 26, "b": 4},
    )
