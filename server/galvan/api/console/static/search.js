// The search view ranks one query in four ways, side by side.

import { collectionPath, listCollections, listModels, post, send } from "./api.js";
import { curlButton } from "./curl.js";
import { $, button, h, onSubmit, put, setOptions } from "./dom.js";
import { showFacets } from "./facets.js";
import { readFilter, suggestFields } from "./filters.js";
import { splitAtCommas } from "./format.js";
import { documentCard, hitCard, nameOf } from "./hits.js";
import { listing } from "./listing.js";
import { empty, failure, fill } from "./states.js";

const KEYWORD = { name: "Keyword", about: "Shared words, by BM25", mode: "keyword" };
const DENSE = { name: "Dense", about: "Meaning, by cosine", mode: "dense" };
const HYBRID = { name: "Hybrid", about: "Both, blended", mode: "hybrid" };
const RERANKED = { name: "Reranked", about: "Hybrid, blended with a reranker", rerank: true };

const form = $("#search-form");
const options = $("#options");
const results = $("#results");
let hasReranker = false;
let requestedCollection;
let searchController;
/** The document that the results should be similar to, and its collection. */
let example;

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

function suggest() {
  if ($("details[open]", form)) suggestFields(form.elements.collection.value);
}

function refresh() {
  suggest();
  if (example?.collection !== form.elements.collection.value) setExample(undefined);
  if (form.elements.query.value || example || $(".cards", results)) return search();
  searchController?.abort();
  const list = button("List the documents", search);
  put(results, empty("Type a query and press Enter", list));
}

function setExample(hit) {
  example = hit && { id: hit.id, collection: form.elements.collection.value };
  const remove = () => {
    setExample(undefined);
    form.elements.query.focus();
    refresh();
  };
  const label = hit && h("span", "Similar to ", h("bdi", nameOf(hit)));
  put($("#example"), hit && [label, button("Clear", remove, "button.quiet")]);
}

function findSimilar(hit) {
  setExample(hit);
  form.elements.query.value = "";
  form.elements.query.focus();
  search();
}

function search() {
  const fields = Object.fromEntries(new FormData(form));
  searchController?.abort(); // This makes the server drop its work on the previous query.
  searchController = new AbortController();
  const { signal } = searchController;
  try {
    const show = fields.query || example ? rankings : documents;
    put(results, show({ ...fields, filter: readFilter() }, signal));
  } catch (error) {
    put(results, failure(error));
  }
}

function documents({ collection, k, filter, sort }, signal) {
  const card = (stored) => documentCard(collection, stored, findSimilar);
  return listing(collection, { limit: k, filter, sort: sort.trim() }, card, signal);
}

function rankings(fields, signal) {
  let shown = [KEYWORD, DENSE, HYBRID, RERANKED];
  if (example) shown = fields.query ? [DENSE, HYBRID, RERANKED] : [DENSE];
  const counting = fields.query ? HYBRID : DENSE;
  const counts = h("div.counts");
  const columns = shown.map((ranking) => {
    const body = requestBody(fields, ranking, ranking === counting);
    const showCounts = (reply) => showFacets(counts, reply, ranking.name, search);
    return column(ranking, fields.collection, body, showCounts, signal);
  });
  return [counts, h("div.columns", columns)];
}

/** An option is sent only if it is set, and only to the rankings that it applies to. */
function requestBody(fields, ranking, withFacets) {
  const number = (text) => (text ? Number(text) : undefined);
  const flag = (name) => (fields.query && fields[name] ? true : undefined);
  const facets = splitAtCommas(fields.facets).filter(Boolean);
  return {
    query: fields.query || undefined,
    like: example && [example.id],
    k: Number(fields.k),
    mode: ranking.mode,
    rerank: ranking.rerank,
    filter: fields.filter,
    syntax: flag("syntax"),
    highlight: flag("highlight"),
    feedback: flag("feedback"),
    weight: [HYBRID, RERANKED].includes(ranking) ? number(fields.weight) : undefined,
    min_dense_score: ranking === KEYWORD ? undefined : number(fields.min_dense_score),
    group_by: fields.group_by.trim() || undefined,
    facets: withFacets && facets.length ? facets : undefined,
  };
}

function column({ name, about }, collection, body, showCounts, signal) {
  const request = post(`${collectionPath(collection)}/search`, body);
  const region = h("div");
  fill(region, async () => {
    if (body.rerank && !hasReranker) {
      const flag = h("code", "--model cross-encoder/ms-marco-MiniLM-L6-v2");
      return empty("No reranker is served", h("p", "Add one with ", flag));
    }
    const reply = await send(request, signal);
    if (reply.facets) showCounts(reply);
    if (!reply.hits.length) return empty("No results", h("p", whyNoResults(body)));
    return h("ol.stack", reply.hits.map((hit) => hitCard(collection, hit, findSimilar)));
  });
  const heading = h("div.heading", h("h2", name), curlButton(`${name} search`, request));
  return h("section", { ariaLabel: name }, heading, h("p.muted", about), region);
}

function whyNoResults({ mode, filter, like, syntax, min_dense_score: lowestCosine }) {
  const none = `No ${like ? "other " : ""}document ${filter ? "in the filter " : ""}`;
  if (mode === "keyword") return `${none}has these words.`;
  if (lowestCosine !== undefined) {
    return `${none}${mode === "dense" ? "" : "has these words or "}is close enough in meaning.`;
  }
  if (syntax) return `${none}fits the query's phrases and exclusions.`;
  if (filter) return `No ${like ? "other " : ""}document passes the filter.`;
  return like ? "The collection has no other document." : "The collection is empty.";
}

/** The count reminds the user of the options that are set while their panel is collapsed. */
function showOptionCount() {
  const isSet = (input) =>
    input.type === "checkbox" ? input.checked !== input.defaultChecked : input.value.trim();
  const count = Array.from(options.querySelectorAll("input")).filter(isSet).length;
  Object.assign($("#option-count"), { textContent: count, hidden: count === 0 });
}

onSubmit(form, search);
options.oninput = showOptionCount;
// A browser cannot point at an invalid field that is hidden.
options.addEventListener("invalid", () => (options.open = true), { capture: true });
form.elements.collection.onchange = refresh;
form.elements.k.onchange = refresh;
for (const box of form.querySelectorAll("[type=checkbox]")) box.onchange = refresh;
for (const panel of form.querySelectorAll("details")) panel.ontoggle = suggest;
