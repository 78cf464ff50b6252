// The server view lists the models, and charts the load from the Prometheus metrics.

import { get, listModels, MODELS, send } from "./api.js";
import { curlButton } from "./curl.js";
import { $, h, put, table } from "./dom.js";
import { percent, size, whole } from "./format.js";
import { poll } from "./states.js";

const METRICS = get("metrics");
const MAX_SAMPLES = 60; // The metrics are sampled once a second.

export async function open(signal) {
  const headings = ["Name", "Task", "Dimensions", "Token limit", "Precision", "Runtime"];
  const rows = (await listModels()).map((model) => [
    h("strong", model.id),
    h("span.badge", model.task),
    model.dimensions ? whole(model.dimensions) : "–",
    whole(model.max_length),
    model.precision,
    [model.runtime, model.instruction_set].filter(Boolean).join(", "),
  ]);
  put($("#models"), table(headings, rows));
  const samples = [];
  poll($("#load-status"), signal, async () => {
    samples.push(parseMetrics(await send(METRICS, signal)));
    samples.splice(0, samples.length - MAX_SAMPLES);
    put($("#load"), tiles(samples));
  });
}

function parseMetrics(metrics) {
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

/** Returns a counter's rates between samples. It decreases only when the server restarts. */
function rates(samples, name) {
  return samples.slice(1).map((now, index) => {
    const before = samples[index];
    return Math.max(0, now[name] - before[name]) / (now.seconds - before.seconds);
  });
}

function tiles(samples) {
  const { tokens, inputs, cacheBytes } = samples.at(-1);
  const queued = samples.map((sample) => sample.queued);
  const cached = samples.map((sample) => sample.cached / (sample.inputs || 1));
  return [
    tile("Tokens a second", rates(samples, "tokens"), `${whole(tokens)} computed in all`),
    tile("Inputs a second", rates(samples, "inputs"), `${whole(inputs)} in all`),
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
