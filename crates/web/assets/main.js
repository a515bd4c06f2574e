// Chooses the page, asks the API once a second while the tab is visible, and handles keys and the pointer.
// Every address is relative, so the dashboard also works under a path prefix.

import { consumerPage } from "./consumer.js";
import { html, show } from "./dom.js";
import { PAGE_SIZE, fleetPage } from "./fleet.js";
import { clock } from "./format.js";
import { badge, empty } from "./parts.js";

const REFRESH_MS = 1000;
const DEADLINE_MS = 8000;
const CURSOR_STEP = 1 / 60;

const byId = (id) => document.getElementById(id);
const view = { search: "", offset: 0, range: 300, cursor: null };
let page, data, failure, timer, asking;

async function ask(path, signal) {
  const response = await fetch(`api/v1/${path}`, { signal });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `the server answered ${response.status}`), { status: response.status });
}

async function refresh() {
  clearTimeout(timer);
  asking?.abort();
  const mine = (asking = new AbortController());
  const signal = AbortSignal.any([mine.signal, AbortSignal.timeout(DEADLINE_MS)]);
  const requests = Object.entries({ status: "status", ...page.requests(view) });
  try {
    data = Object.fromEntries(await Promise.all(requests.map(async ([key, path]) => [key, await ask(path, signal)])));
    failure = null;
  } catch (error) {
    if (mine.signal.aborted) return;
    failure = error;
    if (error.status === 404) data = null;
  }
  if (data?.list?.consumers.length === 0 && view.offset > 0) return change({ offset: Math.max(0, view.offset - PAGE_SIZE) });
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  draw();
}

function notice() {
  if (failure?.status === 404) return null;
  if (failure) {
    const cause = failure.status ? `No fresh data: ${failure.message}.` : "Tidegate does not answer.";
    return data ? `${cause} This is how things stood at ${clock(Date.parse(data.status.time) / 1000)}.` : cause;
  }
  if (data?.status.stalled) return "The control loop has stalled, so nothing is being scaled and these numbers are old.";
  return data?.status.ready === false ? "Tidegate is starting, and has not read everything yet." : null;
}

function draw() {
  const [text, status] = [notice(), data?.status];
  show(byId("notice"), text && html("p", {}, text));
  show(byId("vitals"),
    status?.dry_run && badge("dry run: nothing is written", "fenced"),
    status?.leader && html("span", { class: "muted wide" }, `leader ${status.leader}`),
    status && html("span", { class: "muted wide" }, `v${status.version}`),
    text ? badge("not live", "bad") : badge("live", "good"));
  document.body.classList.toggle("stale", Boolean(failure && data));
  const missing = failure?.status === 404 && empty(`Not found: ${failure.message}. `, html("a", { href: "#/" }, "Back to the fleet"));
  show(byId("page"), data ? page.draw(data, view) : missing);
}

function change(settings) {
  Object.assign(view, settings);
  refresh();
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function navigate() {
  const [, namespace, name] = location.hash.match(/^#\/consumers\/([^/]+)\/([^/]+)$/) ?? [];
  page = name ? consumerPage({ namespace: decoded(namespace), name: decoded(name) }) : fleetPage;
  if (!name) view.search = new URLSearchParams(location.hash.slice(2)).get("search") ?? "";
  document.title = page.title();
  data = failure = view.cursor = null;
  show(byId("page"));
  refresh();
}

const fleetAddress = () => (view.search ? `#/?${new URLSearchParams({ search: view.search })}` : "#/");

function point(cursor) {
  if (cursor === view.cursor) return;
  view.cursor = cursor == null ? null : Math.min(1, Math.max(0, cursor));
  draw();
}

function moveFocus(by) {
  const links = [...document.querySelectorAll("a.consumer")];
  links[Math.max(0, links.indexOf(document.activeElement) + by)]?.focus();
}

function keysFor(target) {
  if (target.id === "search") {
    return { ArrowDown: () => moveFocus(1), Enter: () => moveFocus(1) };
  }
  const anywhere = {
    "/": () => byId("search")?.focus(),
    j: () => moveFocus(1),
    k: () => moveFocus(-1),
    Escape: () => (location.hash = fleetAddress()),
  };
  const slide = (by) => () => point((view.cursor ?? 1) + by);
  const inPlot = { ArrowLeft: slide(-CURSOR_STEP), ArrowRight: slide(CURSOR_STEP), Home: () => point(0), End: () => point(null) };
  return target.id === "plot" ? { ...anywhere, ...inPlot } : anywhere;
}

addEventListener("keydown", (event) => {
  const action = !(event.ctrlKey || event.metaKey || event.altKey) && keysFor(event.target)[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

addEventListener("input", ({ target }) => {
  change({ search: target.value, offset: 0 });
  history.replaceState(null, "", fleetAddress());
});

addEventListener("click", ({ target: { dataset } }) => {
  if (dataset.range) change({ range: Number(dataset.range) });
  if (dataset.offset) change({ offset: Number(dataset.offset) });
});

addEventListener("pointermove", ({ target, clientX }) => {
  const area = target.closest("#plot")?.getBoundingClientRect();
  point(area ? (clientX - area.left) / area.width : null);
});

addEventListener("hashchange", () => {
  navigate();
  byId("page").focus({ preventScroll: true });
});

document.addEventListener("visibilitychange", () => document.hidden || refresh());
navigate();
