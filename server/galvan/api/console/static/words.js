// The words view: how close each word of one sentence is to a chosen word of another.

import { listModels, post, send } from "./api.js";
import { curlButton } from "./curl.js";
import { $, h, offer, onSubmit, put } from "./dom.js";
import { checkLength, legend, paint, sentence, token } from "./heat.js";
import { withSpans, wordSpans } from "./spans.js";
import { empty, fill } from "./states.js";

const form = $("#words-form");

export async function open() {
  offer(form.elements.model, (await listModels()).map((model) => model.id));
  compare();
}

const dot = (a, b) => a.reduce((sum, value, index) => sum + value * b[index], 0);
const cosine = (a, b) => dot(a, b) / (Math.sqrt(dot(a, a) * dot(b, b)) || 1);

function compare() {
  const { first, second, model, layer } = Object.fromEntries(new FormData(form));
  fill($("#comparison"), async (signal) => {
    const input = [first, second];
    input.forEach(checkLength);
    const spans = input.map(wordSpans);
    if (!spans.every((words) => words.length)) return empty("Each sentence needs a word");
    const json = { model, input, spans, layer: Number(layer), tokens: false };
    const request = post("v1/token-embeddings", json);
    const { data } = await send(request, signal);
    return comparison(input, data, request);
  });
}

function comparison(texts, data, request) {
  const verdict = h("p", { role: "status" });
  const sides = [[], []];
  const lines = texts.map((text, side) =>
    withSpans(text, data[side].spans, (word, { embedding }) => {
      const element = token("button", word);
      const place = sides[side].push({ word, embedding, element }) - 1;
      element.onclick = () => choose(side, place);
      element.onkeydown = (event) => step(event, side, place);
      return element;
    }),
  );

  function choose(side, place) {
    const chosen = sides[side][place];
    for (const one of sides.flat()) {
      paint(one.element, 0, "");
      one.element.ariaPressed = one === chosen;
      // One stop a sentence for the Tab key; the arrows move within it.
      one.element.tabIndex = one === chosen || one === sides[1 - side][0] ? 0 : -1;
    }
    const scored = sides[1 - side].map((one) => [one, cosine(chosen.embedding, one.embedding)]);
    for (const [one, value] of scored) paint(one.element, value, value.toFixed(2));
    const [[closest, value]] = scored.sort((a, b) => b[1] - a[1]);
    put(verdict, `Closest to “${chosen.word}” is “${closest.word}”, at ${value.toFixed(2)}.`);
  }

  function step(event, side, place) {
    const last = sides[side].length - 1;
    const next = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: last }[event.key];
    if (!sides[side][next] || event.altKey) return;
    event.preventDefault();
    choose(side, next);
    sides[side][next].element.focus();
  }

  const lengths = sides[0].map((one) => one.word.length); // the longest is seldom a dull one
  choose(0, lengths.indexOf(Math.max(...lengths)));
  const scale = legend("Cosine 0", "1");
  const footer = h("div.heading", verdict, scale, curlButton("word vectors", request));
  return h("div.panel.closeness", lines.map(sentence), footer);
}

onSubmit(form, compare);
form.elements.model.onchange = compare;
