// Shows a hit as a card, which opens the whole document with its best passage marked.

import { collectionPath, get, send } from "./api.js";
import { curlButton } from "./curl.js";
import { $, button, h } from "./dom.js";
import { asText } from "./format.js";
import { withSpans } from "./spans.js";
import { empty, fill } from "./states.js";

const CARD_FIELDS = 3;
const CARD_CHARACTERS = 600; // This is more than a card can show.
// A card shows its passage from just before the first matching word, if that is far into it.
const FAR_CHARACTERS = 100;
const LEADING_CHARACTERS = 40;

export const nameOf = (hit) => hit.title?.trim() || hit.id.trim() || "Untitled";

function fields(metadata, limit) {
  const shown = Object.entries(metadata).slice(0, limit);
  return h("p.fields", shown.map(([name, value]) => h("span", `${name}: ${asText(value)}`)));
}

/** Says where a passage lies, as in "Page 3 · Installing". */
function locationOf(hit, passage) {
  const heading = passage?.heading !== hit.title && passage?.heading;
  return [passage?.page && `Page ${passage.page}`, heading].filter(Boolean).join(" · ");
}

/** Shows a piece of a passage, which lies at `offset` in the document, with its matching words. */
function withHighlights(text, offset, { highlights = [] }) {
  const length = Array.from(text).length;
  const spans = highlights.map(([start, end]) => ({ start: start - offset, end: end - offset }));
  const inside = spans.filter(({ start }) => start < length);
  return withSpans(text, inside, (word) => h("strong.match", word));
}

function excerptOf(passage) {
  const characters = Array.from(passage.text);
  const firstMatch = (passage.highlights?.[0]?.[0] ?? passage.start) - passage.start;
  let start = 0;
  if (firstMatch > FAR_CHARACTERS) {
    start = firstMatch - LEADING_CHARACTERS;
    start += characters.slice(start, firstMatch).indexOf(" ") + 1;
  }
  const text = characters.slice(start, start + CARD_CHARACTERS).join("");
  const offset = passage.start + start;
  return [offset > 0 && "… ", withHighlights(text, offset, passage)];
}

async function openDocument(collection, hit) {
  const request = get(`${collectionPath(collection)}/documents/${encodeURIComponent(hit.id)}`);
  $("#reader-title").textContent = nameOf(hit);
  $("#reader").showModal();
  await fill($("#reader-body"), async (signal) => {
    // A browser reads "." and ".." as path segments, and would fetch something else.
    if (/^\.\.?$/.test(hit.id)) return empty(`A browser cannot ask for the id “${hit.id}”`);
    const { id, text, metadata } = await send(request, signal);
    // A passage is not marked if the document has changed since the search.
    const mark = (piece, passage) =>
      piece === passage.text ? h("mark", withHighlights(piece, passage.start, passage)) : piece;
    const marked = withSpans(text, hit.passages, mark);
    return [
      h("div.heading", h("span.muted", `Id: ${id}`), curlButton("read the document", request)),
      fields(metadata),
      h("div.document", { tabIndex: 0, dir: "auto" }, marked),
    ];
  });
  $("#reader mark")?.scrollIntoView({ block: "nearest" });
}

/** Outlines one document in every column, to show where each ranking puts it. */
function outline(id) {
  for (const card of document.querySelectorAll(".hit")) {
    card.classList.toggle("traced", card.dataset.id === id);
  }
}

export function hitCard(collection, hit, onSimilar) {
  const [passage] = hit.passages;
  const location = locationOf(hit, passage);
  return cardOf(collection, hit, onSimilar, [
    location && h("p.location.muted", { dir: "auto" }, location),
    passage?.text && h("p.passage", { dir: "auto" }, h("mark", excerptOf(passage))),
  ]);
}

/** A document from a listing has no score and no passages. */
export function documentCard(collection, stored, onSimilar) {
  const start = Array.from(stored.text.slice(0, 2 * CARD_CHARACTERS)).slice(0, CARD_CHARACTERS);
  const text = h("p.start", { dir: "auto" }, start.join(""));
  return cardOf(collection, { ...stored, passages: [] }, onSimilar, text);
}

function cardOf(collection, hit, onSimilar, contents) {
  const similar = button("Similar", () => onSimilar(hit), "button.quiet");
  similar.ariaLabel = `Similar to ${nameOf(hit)}`;
  const card = h(
    "li.hit",
    h(
      "div.heading",
      h("h3", button(nameOf(hit), () => openDocument(collection, hit), "button.link")),
      "score" in hit && h("span.score", hit.score.toFixed(2)),
    ),
    contents,
    h("div.footer", fields(hit.metadata, CARD_FIELDS), similar),
  );
  card.dataset.id = hit.id;
  card.addEventListener("mouseenter", () => outline(hit.id));
  card.addEventListener("focusin", () => outline(hit.id));
  card.addEventListener("mouseleave", () => outline(null));
  card.addEventListener("focusout", () => outline(null));
  return card;
}
