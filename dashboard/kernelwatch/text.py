"""Numbers in words, and users' text kept as text in terminals, Markdown and CSV."""

import math
import re

_SCALES = {
    "seconds": ((1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1.0, "s")),
    "bytes": ((1.0, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB"), (1e12, "TB")),
    "bytes/s": ((1e6, "MB/s"), (1e9, "GB/s")),
    "FLOP/s": ((1e6, "MFLOP/s"), (1e9, "GFLOP/s"), (1e12, "TFLOP/s")),
}
_UNNAMED_UNITS = ("", "unit", "relative error")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MARKUP = re.compile(r"[\\`*\[\]|~$!#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )")
# GitHub makes mentions, references, links and emoji out of plain text, after it has undone any escapes.
_LINKED = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=[\w/+-])|(?<=www)(?=\.)|(?<=GH)(?=-\d)", re.IGNORECASE)


def scale_for(value: float, unit: str) -> tuple[float, str]:
    """Return the divisor and the symbol that suit a value, such as (1e-6, "µs")."""
    scales = _SCALES.get(unit)
    if scales is None:
        return 1.0, "" if unit in _UNNAMED_UNITS else unit
    size = float(f"{abs(value):.3g}") or 1.0
    return next((scale for scale in reversed(scales) if size >= scale[0]), scales[0])


def quantity(value: float | None, unit: str) -> str:
    """Write a value to three digits: "12.3 µs". The units "ratio" and "share" give "1.25×" and "87%"."""
    if value is None or math.isnan(value):
        return "–"
    if unit == "share":
        return f"{value:.0%}" if value >= 0.095 else f"{value:.1%}"
    if unit == "ratio":
        return f"{_digits(value)}×"
    if unit == "relative error":
        return f"{value:.1e}" if value else "0"
    divisor, symbol = scale_for(value, unit)
    return f"{_digits(value / divisor)} {symbol}".rstrip()


def _digits(value: float) -> str:
    if value == 0 or 99.95 <= abs(value) < 1e7:
        return f"{value:,.0f}"
    return f"{value:#.3g}"


def percent(ratio: float | None) -> str:
    """Write after over before as "+12.3%", or as "3.10×" from double upward."""
    if ratio is None or math.isnan(ratio):
        return "–"
    return quantity(ratio, "ratio") if ratio >= 2 else f"{ratio - 1:+.1%}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def one_line(text: str) -> str:
    """Replace line breaks, terminal escapes and direction overrides with spaces."""
    return _CONTROLS.sub(" ", text)


def markdown(text: str) -> str:
    """Escape text for a line or a table cell of GitHub's Markdown: no markup, link or mention survives."""
    unlinked = _LINKED.sub("\u2060", one_line(text))
    escaped = _MARKUP.sub(r"\\\g<0>", unlinked)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def csv_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Quoting is the csv module's job."""
    return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text
