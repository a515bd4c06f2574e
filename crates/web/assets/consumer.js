// One consumer's page: what it has, what it wants, and why.

import { html } from "./dom.js";
import { age, consumerPath, counted, localTimes, number } from "./format.js";
import { badge, budgets, card, changes, drainingTile, empty, guardState, readiness, table, tile, work } from "./parts.js";
import { plot } from "./plot.js";
import { forecast, usage } from "./usage.js";

/** Lists are cut here, after the server has put the notable entries first. */
const MOST_ROWS = 100;

export const consumerPage = (id) => ({
  title: () => `${id.name} · Tidegate`,

  requests: ({ range }) => ({
    consumer: consumerPath(id),
    timeline: `${consumerPath(id)}/timeline?seconds=${range}`,
    history: `history?${new URLSearchParams({ ...id, limit: 10 })}`,
  }),

  draw: ({ status, consumer, timeline, history }, view) => [
    heading(consumer),
    totals(consumer),
    html("div", { class: "columns" },
      html("div", {}, plot(timeline, view, "high"), decision(consumer), queues(consumer)),
      html("aside", {},
        forecast(consumer),
        usage(consumer),
        podList(consumer, status.time),
        budgets(status.budgets.filter(({ name }) => Object.hasOwn(consumer.uses, name))),
        changes(history.changes, status.time, { named: false }))),
  ],
});

function heading(consumer) {
  const { namespace, name, target, mode, trouble, reasons } = consumer;
  const guard = guardState(consumer);
  return html("div", { class: "heading" },
    html("nav", { "aria-label": "Breadcrumb" }, html("a", { href: "#/" }, "Fleet"), ` / ${namespace} / ${target.kind} ${target.name}`),
    html("div", { class: "title" },
      html("h1", {}, name),
      trouble && badge("in trouble", "bad"),
      mode === "observe" && badge("only observed"),
      guard && badge(...guard)),
    trouble && html("div", { class: "problems" },
      html("ul", {}, reasons.filter((reason) => reason.trouble).map(({ text }) => html("li", {}, localTimes(text, consumer.time))))));
}

function totals(consumer) {
  const count = (state) => consumer.pods.filter((pod) => pod.state === state).length;
  const seen = (pods) => (consumer.visible ? number(pods) : "unknown");
  const states = [...new Set(consumer.pods.map((pod) => pod.state))].map((state) => `${count(state)} ${state}`);
  return html("dl", { class: "tiles" },
    tile("Work", work(consumer), `in ${counted(consumer.queues.length, "queue")}`),
    tile("Pods", readiness(consumer) || seen(consumer.current), consumer.visible ? states.join(", ") || "none running" : "its workload cannot be seen"),
    tile("Wanted", seen(consumer.desired), `between ${consumer.min} and ${consumer.max}`),
    drainingTile(count("fenced"), consumer));
}

function decision({ visible, stages, reasons, time }) {
  const step = ({ name, pods }, index) =>
    html("li", { class: index === 0 || pods !== stages[index - 1].pods ? "decisive" : null }, html("span", {}, name), html("b", {}, number(pods)));
  const reason = ({ stage, code, text, trouble }) =>
    html("li", { class: "reason" }, html("span", { class: "muted" }, stage), html("p", { class: trouble && "trouble" }, localTimes(text, time)), html("code", {}, code));
  return card("Why this number", html("span", { class: "muted" }, "pods after each stage"),
    visible && html("ol", { class: "stages" }, stages.map(step)),
    html("ul", { class: "rows" }, reasons.map(reason)));
}

const rest = (list) => list.length > MOST_ROWS && empty(`and ${number(list.length - MOST_ROWS)} more`);

function queues({ queues }) {
  const columns = [["Queue", "name"], ["Source", "wide"], ["Waiting", "number"], ["In flight", "number"], ["Due later", "number wide"]];
  const row = (queue) => [
    `${queue.source} ${queue.name} ${queue.group}`,
    html("b", {}, queue.name),
    html("span", { class: "muted" }, queue.group ? `${queue.source}, group ${queue.group}` : queue.source),
    queue.error ? html("span", { class: "trouble", title: queue.error }, "unknown") : number(queue.ready),
    number(queue.in_flight),
    number(queue.deferred),
  ];
  return queues.length > 0 && card("Queues", null, table(columns, queues.slice(0, MOST_ROWS).map(row)), rest(queues));
}

const CAUSES = { rollout: "a rollout", eviction: "an eviction", scale: "a lower replica count" };
const PROGRESS = { taking_tasks: "still takes tasks", finishing: "finishing its tasks", idle: "idle", unknown: "no word from its worker" };

function departure({ cause, progress, deadline }, now) {
  return html("p", { class: "leaving" },
    html("b", {}, `Leaving for ${CAUSES[cause]}`),
    `: ${PROGRESS[progress]}. `,
    html("time", { class: "muted", datetime: deadline, title: deadline }, `Deadline in ${age(now, deadline)}`));
}

function podList({ visible, pods, guard }, now) {
  // A fenced pod may lose its guard once it is idle, so that it can go.
  const lacksGuard = (pod) => guard?.state === "on" && !pod.guarded && !["fenced", "terminating"].includes(pod.state);
  const note = ({ tasks, fenced_since }) =>
    [tasks > 0 && counted(tasks, "task"), fenced_since && `for ${age(fenced_since, now)}`].filter(Boolean).join(" · ");
  const item = (pod) =>
    html("li", { "data-key": pod.name },
      html("div", { class: "line" },
        html("code", { title: pod.name }, pod.name),
        html("span", { class: "muted" }, note(pod)),
        lacksGuard(pod) && badge("unguarded"),
        badge(pod.state, pod.state)),
      pod.leaving && departure(pod.leaving, now),
      pod.message && html("p", { class: "clamp muted", title: pod.message }, pod.message));
  return visible && card("Pods", null,
    pods.length ? html("ul", { class: "rows pods", tabindex: 0, "aria-label": "Pods" }, pods.slice(0, MOST_ROWS).map(item)) : empty("No pod is running."),
    rest(pods));
}
