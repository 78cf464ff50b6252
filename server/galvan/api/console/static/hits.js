// Shows a hit as a card, which opens the whole document with its best passage marked.

import { collectionPath, get, send } from "./api.js";
import { curlButton } from "./curl.js";
import { $, button, h } from "./dom.js";
import { withSpans } from "./spans.js";
import { empty, fill } from "./states.js";

const CARD_FIELDS = 3;
const CARD_CHARACTERS = 600; // This is more than a card can show.

const nameOf = (hit) => hit.title?.trim() || hit.id.trim() || "Untitled";

function fields(metadata, limit) {
  const shown = Object.entries(metadata).slice(0, limit);
  const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return h("p.fields", shown.map(([name, value]) => h("span", `${name}: ${asText(value)}`)));
}

/** Says where a passage lies, as in "Page 3 · Installing". */
function locationOf(hit, passage) {
  const heading = passage?.heading !== hit.title && passage?.heading;
  return [passage?.page && `Page ${passage.page}`, heading].filter(Boolean).join(" · ");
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
    const mark = (piece, passage) => (piece === passage.text ? h("mark", piece) : piece);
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

export function hitCard(collection, hit) {
  const [passage] = hit.passages;
  const excerpt = Array.from(passage?.text ?? "").slice(0, CARD_CHARACTERS).join("");
  const location = locationOf(hit, passage);
  const card = h(
    "li.hit",
    h(
      "div.heading",
      h("h3", button(nameOf(hit), () => openDocument(collection, hit), "button.link")),
      h("span.score", hit.score.toFixed(2)),
    ),
    location && h("p.location.muted", { dir: "auto" }, location),
    excerpt && h("p.passage", { dir: "auto" }, h("mark", passage.start > 0 && "… ", excerpt)),
    fields(hit.metadata, CARD_FIELDS),
  );
  card.dataset.id = hit.id;
  card.addEventListener("mouseenter", () => outline(hit.id));
  card.addEventListener("focusin", () => outline(hit.id));
  card.addEventListener("mouseleave", () => outline(null));
  card.addEventListener("focusout", () => outline(null));
  return card;
}
