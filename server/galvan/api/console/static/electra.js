// The ELECTRA view shows each token's probability of having been replaced.

import { get, listModels, post, send } from "./api.js";
import { curlButton } from "./curl.js";
import { $, h, onSubmit, setOptions } from "./dom.js";
import { percent } from "./format.js";
import { checkLength, legend, paint, sentence, token } from "./heat.js";
import { withSpans } from "./spans.js";
import { empty, fill } from "./states.js";

const SERVE_COMMAND = `make serve ARGS="--model sentence-transformers/all-MiniLM-L6-v2 \\
  --model cross-encoder/ms-marco-MiniLM-L6-v2 \\
  --model google/electra-small-discriminator"`;
const form = $("#electra-form");

export async function open() {
  const models = await listModels();
  const taggers = models.filter((model) => model.task === "tag").map((model) => model.id);
  const isElectra = await Promise.all(taggers.map(isDiscriminator));
  const names = taggers.filter((_, index) => isElectra[index]);
  if (!names.length) return missingModelHelp();
  setOptions(form.elements.model, names);
  inspect();
}

/** Entity taggers have the same task, and only their labels tell them apart. */
async function isDiscriminator(name) {
  const info = await send(get(`models/${encodeURIComponent(name)}/info`));
  return Object.values(info.model_type.tagger.id2label).join() === "replaced";
}

function missingModelHelp() {
  const code = (text) => h("code", text);
  return empty(
    "No ELECTRA model is served",
    h("p", "Start the server again, with an ELECTRA model beside the two default models:"),
    h("pre", SERVE_COMMAND),
    h("p", code("galvan serve"), " takes the same flags."),
    h("p", "Or train your own with ", code("galvan pretrain"), ", and name its folder last."),
  );
}

function inspect() {
  const { text, model } = Object.fromEntries(new FormData(form));
  fill($("#detection"), async (signal) => {
    checkLength(text);
    const request = post("v1/tag", { model, input: text });
    const [tags] = (await send(request, signal)).data;
    if (!tags.length) return empty("The text has no tokens");
    const tokens = withSpans(text, tags, (piece, { score }) => {
      const element = token("span", piece);
      paint(element, score, percent(score));
      return element;
    });
    const likeliest = tags.reduce((a, b) => (b.score > a.score ? b : a));
    const summary = `Most likely replaced is “${likeliest.text}”, at ${percent(likeliest.score)}.`;
    const footer = h(
      "div.heading",
      h("p", { role: "status" }, summary),
      legend("Original", "Replaced"),
      curlButton("detect replaced tokens", request),
    );
    return h("div.panel.detection", sentence(tokens), footer);
  });
}

onSubmit(form, inspect);
form.elements.model.onchange = inspect;
