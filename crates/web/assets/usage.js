// What a consumer did and cost in the last day, and what its forecast expects.

import { html } from "./dom.js";
import { age, counted, localTimes, number } from "./format.js";
import { card } from "./parts.js";

const seconds = (value) => `${number(Number(value.toPrecision(2)))} s`;
const line = (label, value) => html("li", { class: "line" }, html("span", { class: "muted" }, label), html("b", {}, value));

export function usage({ usage, time }) {
  if (!usage) return false;
  const { tasks, task_seconds, wait_p50, wait_p95, met_goal, pod_hours, baseline_pod_hours, from } = usage;
  return card("Waits and cost", html("span", { class: "muted" }, `last ${age(from, time)}`),
    html("ul", { class: "rows" },
      line("Tasks", tasks == null ? "not shown by its source" : number(tasks)),
      task_seconds != null && line("Mean task time", seconds(task_seconds)),
      wait_p95 != null && line("Wait p50, p95 (worked out)", `${seconds(wait_p50)}, ${seconds(wait_p95)}`),
      // Rounded down, so that a goal that was missed never reads as met.
      met_goal != null && line("Started within the goal", `${Math.floor(1000 * met_goal) / 10}%`),
      line("Pod-hours", `${number(pod_hours)} of ${number(baseline_pod_hours)} at peak`)));
}

export function forecast({ forecast, time }) {
  if (!forecast) return false;
  const { next, bursts_seen, hits, misses } = forecast;
  return card("Forecast", html("span", { class: "muted" }, `${counted(bursts_seen, "burst")} seen`),
    html("ul", { class: "rows" },
      line("Next burst", next ? localTimes(next.at, time) : "none is expected"),
      next && line("Expected", `about ${counted(next.tasks, "task")}, for ${counted(next.pods, "pod")}`),
      line("Predictions", `${number(hits)} came, ${number(misses)} did not`)));
}
