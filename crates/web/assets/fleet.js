// The fleet page. The server searches, sorts and cuts the list, so the page costs the same at any size of fleet.

import { html } from "./dom.js";
import { age, consumerPath, counted, localTimes, number } from "./format.js";
import { badge, budgets, card, changes, departures, drainingTile, empty, guardState, pods, readiness, table, tile, troubleText, work } from "./parts.js";
import { plot, sparkline } from "./plot.js";

export const PAGE_SIZE = 50;
const MOST_TROUBLES = 3;

export const fleetPage = {
  title: () => "Tidegate",

  requests: ({ search, offset, range }) => ({
    list: `consumers?${new URLSearchParams({ search, offset, limit: PAGE_SIZE, trend: true })}`,
    timeline: `timeline?seconds=${range}`,
    history: "history?limit=6",
  }),

  draw: ({ status, list, timeline, history }, view) => [
    html("h1", { class: "unseen" }, "Fleet"),
    totals(status),
    problems(status),
    html("div", { class: "columns" },
      html("div", {}, consumers(list, status, view), plot(timeline, view, "low")),
      html("aside", {}, sources(status), budgets(status.budgets), changes(history.changes, status.time, { named: true }))),
  ],
};

function totals({ totals }) {
  const trouble = totals.trouble + totals.rejected;
  const note = [`of ${counted(totals.consumers, "consumer")}`, totals.rejected > 0 && `${counted(totals.rejected, "rule")} rejected`];
  return html("dl", { class: "tiles" },
    tile("In trouble", number(trouble), note.filter(Boolean).join(", "), trouble ? "bad" : "good"),
    tile("Work", work({ work: totals.work, known: !totals.unknown }), "waiting and running"),
    tile("Pods", number(totals.current), [readiness(totals), `${number(totals.desired)} wanted`].filter(Boolean).join(", ")),
    drainingTile(totals.fenced, totals));
}

function problems({ problems, learned_state_problems, sources }) {
  const failing = sources.filter((source) => source.error).map(({ name, error }) => `Source ${name}: ${error}`);
  const all = [...failing, ...[...problems, ...learned_state_problems].map(({ text }) => text)];
  return all.length > 0 && html("section", { class: "problems", "data-key": "problems", "aria-label": "Problems", tabindex: 0 },
    html("ul", {}, all.map((text) => html("li", {}, text))));
}

function consumers({ total, consumers }, { rejected, time }, { search, offset }) {
  const words = search.toLowerCase().split(/\s+/);
  const isSought = ({ namespace, name }) => words.every((word) => `${namespace}/${name} rejected`.includes(word));
  const rows = [...(offset === 0 ? rejected.filter(isSought).map(rejectedRow) : []), ...consumers.map((it) => row(it, time))];
  const columns = [["Consumer", "name"], ["Last 5m", "trend"], ["Work", "number"], ["Pods", "number count"], ["Bounds", "number wide"], ["Why", "why"]];
  const turn = (label, to, allowed) =>
    html("button", { type: "button", "data-offset": allowed && to, "aria-disabled": String(!allowed) }, label);
  const nothing = search ? empty("No consumer matches.") : empty("There are no rules yet. Add some with ", html("code", {}, "tidegate apply -f FILE"), ".");
  return card("Consumers",
    html("input", { id: "search", type: "search", placeholder: "Search names, queues, budgets, reasons", "aria-label": "Search consumers", autocomplete: "off", spellcheck: "false", maxlength: 200, value: search }),
    rows.length ? html("div", { class: "consumers" }, table(columns, rows)) : nothing,
    (total > PAGE_SIZE || offset > 0) && html("nav", { class: "pages", "aria-label": "Pages" },
      html("span", { class: "muted" }, `${number(offset + 1)}–${number(offset + consumers.length)} of ${number(total)}`),
      turn("Previous", Math.max(0, offset - PAGE_SIZE), offset > 0),
      turn("Next", offset + PAGE_SIZE, offset + PAGE_SIZE < total)));
}

function rejectedRow({ namespace, name, text, has_rule }) {
  const state = has_rule ? "rule rejected; the last good one holds" : "rule rejected; not scaled";
  const title = [html("b", {}, name), html("small", { class: "muted" }, `${namespace} · ${state}`)];
  return [`rejected/${namespace}/${name}`, title, null, "–", "–", null, troubleText(text)];
}

function row(consumer, now) {
  const path = consumerPath(consumer);
  // The last stage to give a reason has decided.
  const shown = consumer.reasons.filter((reason) => reason.trouble === consumer.trouble);
  const reasons = shown.map(({ text }) => localTimes(text, now)).reverse();
  return [
    path,
    [html("a", { class: "consumer", href: `#/${path}` }, consumer.name), html("small", { class: "muted" }, [consumer.namespace, guardState(consumer)?.[0]].filter(Boolean).join(" · "))],
    sparkline(consumer.trend),
    work(consumer),
    [
      html("b", {}, pods(consumer)),
      readiness(consumer) && html("small", { class: "unready" }, readiness(consumer)),
      departures(consumer) && html("small", { class: "muted" }, departures(consumer)),
    ],
    html("span", { class: "muted" }, `${consumer.min}–${consumer.max}`),
    consumer.trouble
      ? reasons.slice(0, MOST_TROUBLES).map(troubleText)
      : html("p", { class: "clamp muted", title: reasons.join("; ") }, reasons.join("; ")),
  ];
}

function sources({ sources, time }) {
  const state = ({ error, last_read }) => (error ? badge("failing", "bad") : last_read ? badge("healthy", "good") : badge("not read yet"));
  const detail = ({ kind, error, last_read, sweep_seconds }) =>
    !last_read ? kind : error ? `${kind} · last read ${age(last_read, time)} ago` : `${kind} · read in ${number(Math.ceil(sweep_seconds * 1000))} ms`;
  return card("Sources", null, sources.length === 0 ? empty("No source was given.") : html("ul", { class: "rows" }, sources.map((source) =>
    html("li", { "data-key": source.name },
      html("div", { class: "line" }, html("b", {}, source.name), state(source)),
      html("p", { class: "muted" }, detail(source))))));
}
