// A plotly figure that takes its colours from the stylesheet, and is drawn only once it is in view.
{
  const { createElement: h, useEffect, useRef } = React;
  const { go, withParams } = kernelwatch;
  const CONFIG = {
    showSendToCloud: false,
    displaylogo: false,
    modeBarButtons: [["toImage"]],
    doubleClick: false,
    showTips: false,
  };
  const LABEL_WIDTH = 90;
  const probe = document.body.appendChild(Object.assign(document.createElement("i"), { hidden: true }));
  let loading;

  function loadPlotly() {
    loading ??= new Promise((onload, onerror) => {
      if (window.Plotly) return onload();
      // A visit that begins on a family's page has the script under way already.
      const early = document.getElementById("plotly");
      if (early) return Object.assign(early, { onload, onerror });
      const src = document.querySelector("meta[name=plotly]").content;
      document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
    });
    return loading;
  }

  // Plotly cannot read CSS variables, so the browser resolves each on a probe.
  function themed(figure) {
    const colours = {};
    const resolve = (variable) => {
      probe.style.color = variable;
      return getComputedStyle(probe).color;
    };
    const paint = (_, value) =>
      typeof value === "string" && /^var\(--[\w-]+\)$/.test(value) ? (colours[value] ??= resolve(value)) : value;
    return JSON.parse(JSON.stringify(figure), paint);
  }

  // Keeps as many of the commits' labels as there is room for, counting from the newest.
  function fitted({ data, layout }, { clientWidth: width, clientHeight: height }) {
    const { tickvals, ticktext } = layout.xaxis;
    if (tickvals) {
      const every = Math.ceil((tickvals.length * LABEL_WIDTH) / Math.max(width - layout.margin.l, LABEL_WIDTH));
      const kept = (_, at) => (tickvals.length - 1 - at) % every === 0;
      Object.assign(layout.xaxis, { tickvals: tickvals.filter(kept), ticktext: ticktext.filter(kept) });
    }
    return { data, layout: { ...layout, width, height }, config: CONFIG };
  }

  function follow({ points: [point] }) {
    const link = point.data.meta?.link;
    if (link && point.customdata) go(link.replace("{}", point.customdata));
  }

  // A zoom asks the server for that stretch of commits, which then comes less thinned.
  function zoom(element, change) {
    const [low, high] = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
    if (low === undefined) return;
    const inside = element.data
      .flatMap((trace) => (trace.customdata ?? []).map((commit, at) => [trace.x[at], commit]))
      .filter(([x, commit]) => commit && x >= low && x <= high)
      .sort(([a], [b]) => (a > b) - (a < b));
    go(withParams(inside.length ? { from: inside[0][1], to: inside.at(-1)[1] } : {}));
  }

  function Plot({ figure, label }) {
    const ref = useRef();
    useEffect(() => {
      const element = ref.current;
      let current = true;
      const draw = async () => {
        await loadPlotly();
        if (!current) return;
        const first = !element.data;
        await Plotly.react(element, fitted(themed(figure), element));
        if (first) element.on("plotly_click", follow).on("plotly_relayout", (change) => zoom(element, change));
        element.dataset.drawn = "true";
      };
      const size = () => `${element.clientWidth} ${element.clientHeight}`;
      let drawnSize;
      const drawIfResized = () => drawnSize !== (drawnSize = size()) && draw();
      const sizer = new ResizeObserver(drawIfResized);
      const watcher = new IntersectionObserver((entries) => {
        if (entries.some((entry) => entry.isIntersecting)) sizer.observe(element);
      });
      watcher.observe(element);
      // The observers first report a frame or two from now.
      if (element.getBoundingClientRect().top < innerHeight) drawIfResized();
      addEventListener("themechange", draw);
      return () => {
        current = false;
        delete element.dataset.drawn;
        watcher.disconnect();
        sizer.disconnect();
        removeEventListener("themechange", draw);
      };
    }, [figure]);
    useEffect(() => {
      const element = ref.current;
      return () => window.Plotly?.purge(element);
    }, []);
    const style = { minHeight: figure.layout.height };
    return h("div", { className: "plot", role: "figure", "aria-label": label, style }, h("div", { ref }));
  }

  Object.assign(kernelwatch, { Plot });
}
