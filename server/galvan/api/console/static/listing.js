// Lists a collection's documents, which is what a search with no query does.

import { collectionPath, get, send } from "./api.js";
import { curlButton } from "./curl.js";
import { button, h } from "./dom.js";
import { counted } from "./format.js";
import { empty, fill } from "./states.js";

/** `card` turns a document into an element. */
export function listing(collection, { limit, filter, sort }, card, signal) {
  function request(after) {
    const parameters = { limit, filter: JSON.stringify(filter), sort, after };
    const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
    return get(`${collectionPath(collection)}/documents?${query}`);
  }

  const title = h("h2", "Documents");
  const cards = h("ol.stack.cards");
  const end = h("div");

  const addPage = (after) =>
    fill(end, async () => {
      const { documents, next, total } = await send(request(after), signal);
      title.textContent = counted(total, "document");
      const added = documents.map(card);
      cards.append(...added);
      if (after) added[0]?.querySelector("button").focus();
      if (!total) return empty(filter ? "No document passes the filter" : "The collection is empty");
      return next !== null && button("Show more", () => addPage(next));
    });

  addPage();
  const heading = h("div.heading", title, curlButton("list the documents", request()));
  return h("section.stack", { ariaLabel: "Documents" }, heading, cards, end);
}
