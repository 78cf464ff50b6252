// The search view: one query, ranked in four ways side by side.

import { collectionPath, listCollections, listModels, post, send } from "./api.js";
import { curlButton } from "./curl.js";
import { $, h, offer, onSubmit, put } from "./dom.js";
import { readFilter, suggestFields } from "./filters.js";
import { hitCard } from "./hits.js";
import { empty, failure, fill } from "./states.js";

const RANKINGS = [
  { name: "Keyword", about: "Shared words, by BM25", fields: { mode: "keyword" } },
  { name: "Dense", about: "Meaning, by cosine", fields: { mode: "dense" } },
  { name: "Hybrid", about: "Both, blended", fields: { mode: "hybrid" } },
  { name: "Reranked", about: "Hybrid, blended with a reranker", fields: { rerank: true } },
];
const form = $("#search-form");
const results = $("#results");
let hasReranker = false;
let wanted;
let searching;

/** Opens this view on a collection. */
export function searchIn(collection) {
  wanted = collection;
  location.hash = "search";
}

export async function open() {
  const [collections, models] = await Promise.all([listCollections(), listModels()]);
  if (!collections.length) {
    return empty(
      "There is nothing to search yet",
      h("p", "Add a file of your own, or start with the sample notes."),
      h("a.button.primary", { href: "#files" }, "Add a file"),
    );
  }
  hasReranker = models.some((model) => model.task === "rerank");
  offer(form.elements.collection, collections.map((one) => one.name), wanted);
  wanted = undefined;
  refresh();
}

function refresh() {
  if ($("#filters").open) suggestFields(form.elements.collection.value);
  if (form.elements.query.value) search();
  else put(results, empty("Type a query and press Enter"));
}

function search() {
  const { collection, query, k } = Object.fromEntries(new FormData(form));
  searching?.abort(); // so that the server drops its work on the last query
  const { signal } = (searching = new AbortController());
  try {
    const asked = { query, k: Number(k), filter: readFilter() };
    put(results, h("div.columns", RANKINGS.map((one) => column(one, collection, asked, signal))));
  } catch (error) {
    put(results, failure(error));
  }
}

function column({ name, about, fields }, collection, asked, signal) {
  const request = post(`${collectionPath(collection)}/search`, { ...asked, ...fields });
  const region = h("div");
  fill(region, async () => {
    if (fields.rerank && !hasReranker) {
      const flag = h("code", "--model cross-encoder/ms-marco-MiniLM-L6-v2");
      return empty("No reranker is served", h("p", "Add one with ", flag));
    }
    const { hits } = await send(request, signal);
    if (hits.length) return h("ol.stack", hits.map((hit) => hitCard(collection, hit)));
    return empty("No results", h("p", whyNone(fields.mode, asked.filter)));
  });
  const heading = h("div.heading", h("h2", name), curlButton(`${name} search`, request));
  return h("section", { ariaLabel: name }, heading, h("p.muted", about), region);
}

function whyNone(mode, filter) {
  if (mode === "keyword") return `No document ${filter ? "in the filter " : ""}has these words.`;
  return filter ? "No document passes the filter." : "The collection is empty.";
}

onSubmit(form, search);
form.elements.collection.onchange = form.elements.k.onchange = refresh;
$("#filters").ontoggle = () => suggestFields(form.elements.collection.value);
