// The address is the only state: controls write to it, and the server draws whatever it names.
// Dash loads these files in alphabetical order, so this one opens the namespace that widgets.py refers to.
window.kernelwatch = {};
{
  const { createElement: h, useEffect, useLayoutEffect, useState } = React;
  const POLL_MS = 5000;
  const here = () => location.pathname + location.search;
  let shownPath = null;
  let focusedId = "";
  // The server stores nothing, so reports opened from disk go along with each request for their page.
  let uploaded = {};

  function withParams(changes) {
    const query = new URLSearchParams(location.search);
    for (const [name, value] of Object.entries(changes)) {
      query.delete(name);
      for (const each of [value].flat()) if (each) query.append(name, each);
    }
    return location.pathname + (query.size ? `?${query}` : "");
  }

  function request() {
    focusedId = document.activeElement?.id;
    const uploads = uploaded[location.pathname] ?? {};
    // The time makes Dash ask again for an address that it has already drawn.
    dash_clientside.set_props("router", { request: { address: here(), uploads, at: performance.now() } });
  }

  function requestVisibly() {
    document.body.setAttribute("aria-busy", "true");
    request();
  }

  function go(address) {
    history.pushState(null, "", address);
    requestVisibly();
  }

  function followLink(event) {
    const link = event.target.closest("a[href^='/']:not([target])");
    if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.getAttribute("href"));
  }

  function Router({ health: healthAddress }) {
    const [reachable, setReachable] = useState(true);
    useEffect(() => {
      document.addEventListener("click", followLink);
      addEventListener("popstate", requestVisibly);
      requestVisibly();
      let askedFor = null;
      let wasLost = false;
      setInterval(async () => {
        if (document.hidden) return;
        const health = await fetch(healthAddress).then((answer) => answer.json()).catch(() => null);
        setReachable(health !== null);
        // A request cancels the one before it, so asking too eagerly would starve a slow page.
        const engaged = document.body.hasAttribute("aria-busy") || document.activeElement?.matches("input");
        const behind = ![askedFor, document.body.dataset.revision].includes(health?.revision);
        if (health && (wasLost || (behind && !engaged))) {
          askedFor = health.revision;
          request();
        }
        wasLost = !health;
      }, POLL_MS);
    }, []);
    const message = "The server does not answer, so this page may be out of date. Trying again…";
    return reachable ? null : h("p", { className: "offline", role: "alert" }, message);
  }

  // Placed last in every page, to do what a browser does after it has loaded one.
  function Arrival({ title, revision, request }) {
    useLayoutEffect(() => {
      document.title = title;
      document.body.dataset.revision = revision;
      document.body.removeAttribute("aria-busy");
      if (shownPath !== null && shownPath !== location.pathname) {
        scrollTo(0, 0);
        document.getElementById("main").focus({ preventScroll: true });
      } else if (focusedId) {
        document.getElementById(focusedId)?.focus({ preventScroll: true });
      }
      shownPath = location.pathname;
    }, [request]);
    return null;
  }

  Object.assign(kernelwatch, {
    Router,
    Arrival,
    go,
    withParams,
    upload: (address, files) => {
      uploaded = { [address]: files };
      go(address);
    },
    param: (name) => new URLSearchParams(location.search).get(name) ?? "",
    remember: (changes) => history.replaceState(null, "", withParams(changes)),
  });
}
