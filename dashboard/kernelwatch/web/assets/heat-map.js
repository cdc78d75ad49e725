// A grid of links, each shaded from -1 (worse) through 0 to 1 (better).
{
  const { createElement: h } = React;

  function square(content, key) {
    if (!content) return h("td", { key });
    const { text, href, shade } = content;
    const hue = shade < 0 ? "var(--heat-low)" : "var(--heat-high)";
    const background = `color-mix(in oklab, ${hue} ${Math.abs(shade) * 100}%, var(--sunken))`;
    return h("td", { key }, h("a", { href, style: { background } }, text));
  }

  const HeatMap = ({ label, columns, rows, width = `${99 / columns.length}%` }) =>
    h(
      "div",
      { className: "heat-map" },
      h(
        "table",
        { "aria-label": label, style: { "--rows": rows.length } },
        h("thead", null, h("tr", null, h("td"), columns.map((text, key) => h("th", { key, scope: "col", style: { width } }, text)))),
        h(
          "tbody",
          null,
          rows.map(([text, squares], key) => h("tr", { key }, h("th", { scope: "row" }, h("div", null, text)), squares.map(square))),
        ),
      ),
    );

  Object.assign(kernelwatch, { HeatMap });
}
