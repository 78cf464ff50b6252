// The server view: the models, and the load as the Prometheus metrics tell it.

import { get, listModels, MODELS, send } from "./api.js";
import { curlButton } from "./curl.js";
import { $, h, put, table } from "./dom.js";
import { percent, size, whole } from "./format.js";
import { watch } from "./states.js";

const METRICS = get("metrics");
const HISTORY = 60; // readings, a second apart

export async function open(signal) {
  const headings = ["Name", "Task", "Dimensions", "Token limit", "Precision"];
  const rows = (await listModels()).map(({ id, task, dimensions, max_length, precision }) => [
    h("strong", id),
    h("span.badge", task),
    dimensions ? whole(dimensions) : "–",
    whole(max_length),
    precision,
  ]);
  put($("#models"), table(headings, rows));
  const readings = [];
  watch($("#load-trouble"), signal, async () => {
    readings.push(reading(await send(METRICS, signal)));
    readings.splice(0, readings.length - HISTORY);
    put($("#load"), tiles(readings));
  });
}

function reading(metrics) {
  const lines = metrics.split("\n");
  const total = (name) =>
    lines
      .filter((line) => line.startsWith(`galvan_${name}`))
      .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  return {
    seconds: performance.now() / 1000,
    tokens: total("batch_tokens_sum"),
    inputs: total("inputs_total"),
    cached: total('inputs_total{source="cached"}'),
    cacheBytes: total("cache_bytes"),
    queued: total("queue_tokens"),
  };
}

/** A counter's rise a second between readings. It falls only when the server restarts. */
function rates(readings, name) {
  return readings.slice(1).map((now, index) => {
    const before = readings[index];
    return Math.max(0, now[name] - before[name]) / (now.seconds - before.seconds);
  });
}

function tiles(readings) {
  const { tokens, inputs, cacheBytes } = readings.at(-1);
  const queued = readings.map((one) => one.queued);
  const cached = readings.map((one) => one.cached / (one.inputs || 1));
  return [
    tile("Tokens a second", rates(readings, "tokens"), `${whole(tokens)} computed in all`),
    tile("Inputs a second", rates(readings, "inputs"), `${whole(inputs)} in all`),
    tile("Queue", queued, "tokens waiting for a worker"),
    tile("From the cache", cached, `of all inputs; it holds ${size(cacheBytes)}`, percent),
  ];
}

function tile(title, history, note, format = whole) {
  const top = Math.max(1, ...history);
  const bars = history.map((value) => {
    const bar = h("i");
    bar.style.height = percent(value / top);
    return bar;
  });
  return h(
    "section.panel",
    { ariaLabel: title },
    h("h3", title),
    h("b", history.length ? format(history.at(-1)) : "–"),
    h("p.muted", note),
    h("div.chart", { ariaHidden: true }, bars),
  );
}

$("#load-heading").append(curlButton("metrics", METRICS));
$("#models-heading").append(curlButton("list the models", MODELS));
