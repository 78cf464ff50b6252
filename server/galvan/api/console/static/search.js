// The search view ranks one query in four ways, side by side.

import { collectionPath, listCollections, listModels, post, send } from "./api.js";
import { curlButton } from "./curl.js";
import { $, h, onSubmit, put, setOptions } from "./dom.js";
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
let requestedCollection;
let searchController;

/** Opens this view on a collection. */
export function searchIn(collection) {
  requestedCollection = collection;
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
  setOptions(form.elements.collection, collections.map(({ name }) => name), requestedCollection);
  requestedCollection = undefined;
  refresh();
}

function refresh() {
  if ($("#filters").open) suggestFields(form.elements.collection.value);
  if (form.elements.query.value) search();
  else put(results, empty("Type a query and press Enter"));
}

function search() {
  const { collection, query, k } = Object.fromEntries(new FormData(form));
  searchController?.abort(); // This makes the server drop its work on the previous query.
  searchController = new AbortController();
  const { signal } = searchController;
  try {
    const body = { query, k: Number(k), filter: readFilter() };
    const columns = RANKINGS.map((ranking) => column(ranking, collection, body, signal));
    put(results, h("div.columns", columns));
  } catch (error) {
    put(results, failure(error));
  }
}

function column({ name, about, fields }, collection, body, signal) {
  const request = post(`${collectionPath(collection)}/search`, { ...body, ...fields });
  const region = h("div");
  fill(region, async () => {
    if (fields.rerank && !hasReranker) {
      const flag = h("code", "--model cross-encoder/ms-marco-MiniLM-L6-v2");
      return empty("No reranker is served", h("p", "Add one with ", flag));
    }
    const { hits } = await send(request, signal);
    if (hits.length) return h("ol.stack", hits.map((hit) => hitCard(collection, hit)));
    return empty("No results", h("p", whyNoResults(fields.mode, body.filter)));
  });
  const heading = h("div.heading", h("h2", name), curlButton(`${name} search`, request));
  return h("section", { ariaLabel: name }, heading, h("p.muted", about), region);
}

function whyNoResults(mode, filter) {
  if (mode === "keyword") return `No document ${filter ? "in the filter " : ""}has these words.`;
  return filter ? "No document passes the filter." : "The collection is empty.";
}

onSubmit(form, search);
form.elements.collection.onchange = refresh;
form.elements.k.onchange = refresh;
$("#filters").ontoggle = () => suggestFields(form.elements.collection.value);
