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

  function HeatMap({ label, names, columns, rows }) {
    const style = { width: `${99 / columns.length}%` };
    const headings = (texts, props) => texts.map((text) => h("th", props, text));
    const top = h("tr", null, ...headings(names, { scope: "col" }), ...headings(columns, { scope: "col", style }));
    const line = ([values, squares]) => h("tr", null, ...headings(values, { scope: "row" }), squares.map(square));
    return h(
      "div",
      { className: "heat-map", style: { "--rows": rows.length } },
      h("table", { "aria-label": label }, h("thead", null, top), h("tbody", null, ...rows.map(line))),
    );
  }

  Object.assign(kernelwatch, { HeatMap });
}
