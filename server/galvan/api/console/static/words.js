// The words view shows how close each word of one sentence is to a chosen word of another.

import { listModels, post, send } from "./api.js";
import { curlButton } from "./curl.js";
import { $, h, onSubmit, put, setOptions } from "./dom.js";
import { checkLength, legend, paint, sentence, token } from "./heat.js";
import { withSpans, wordSpans } from "./spans.js";
import { empty, fill } from "./states.js";

const form = $("#words-form");

export async function open() {
  setOptions(form.elements.model, (await listModels()).map((model) => model.id));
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
  const summary = h("p", { role: "status" });
  const wordsBySide = [[], []];
  const lines = texts.map((text, side) =>
    withSpans(text, data[side].spans, (wordText, { embedding }) => {
      const element = token("button", wordText);
      const index = wordsBySide[side].length;
      wordsBySide[side].push({ text: wordText, embedding, element });
      element.onclick = () => choose(side, index);
      element.onkeydown = (event) => moveByKey(event, side, index);
      return element;
    }),
  );

  function choose(side, index) {
    const chosen = wordsBySide[side][index];
    const otherWords = wordsBySide[1 - side];
    for (const word of wordsBySide.flat()) {
      paint(word.element, 0, "");
      word.element.ariaPressed = word === chosen;
      // The Tab key stops once in each sentence, and the arrow keys move within it.
      word.element.tabIndex = word === chosen || word === otherWords[0] ? 0 : -1;
    }
    const cosines = otherWords.map((word) => cosine(chosen.embedding, word.embedding));
    otherWords.forEach((word, i) => paint(word.element, cosines[i], cosines[i].toFixed(2)));
    const highest = Math.max(...cosines);
    const closest = otherWords[cosines.indexOf(highest)];
    put(summary, `Closest to “${chosen.text}” is “${closest.text}”, at ${highest.toFixed(2)}.`);
  }

  function moveByKey(event, side, index) {
    const words = wordsBySide[side];
    const targets = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: words.length - 1 };
    const target = targets[event.key];
    if (!words[target] || event.altKey) return;
    event.preventDefault();
    choose(side, target);
    words[target].element.focus();
  }

  // Start with the longest word, which is seldom a stop word.
  const lengths = wordsBySide[0].map((word) => word.text.length);
  choose(0, lengths.indexOf(Math.max(...lengths)));
  const scale = legend("Cosine 0", "1");
  const footer = h("div.heading", summary, scale, curlButton("word vectors", request));
  return h("div.panel.closeness", lines.map(sentence), footer);
}

onSubmit(form, compare);
form.elements.model.onchange = compare;
