// The table of collections.

import { collectionPath, listCollections, send } from "./api.js";
import { curlButton } from "./curl.js";
import { $, button, h, put, setOptions, table } from "./dom.js";
import { size, whole } from "./format.js";
import { searchIn } from "./search.js";
import { empty, failure } from "./states.js";

const region = $("#collections");
let shownJson;

async function deleteCollection(name, request) {
  if (!confirm(`Delete ${name} and all its documents? This cannot be undone.`)) return;
  try {
    await send(request);
    await refreshCollections();
  } catch (error) {
    $(".failure", region)?.remove();
    region.append(failure(error));
  }
}

function row({ name, error, language, documents, passages, bytes }) {
  const request = { method: "DELETE", path: collectionPath(name) };
  const deleteButton = button("Delete", () => deleteCollection(name, request), "button.quiet");
  deleteButton.ariaLabel = `Delete ${name}`;
  const actions = h("div.actions", deleteButton, curlButton(`delete ${name}`, request));
  if (error) return [name, error, "", "", actions];
  const link = button(name, () => searchIn(name), "button.link");
  const label = [link, " ", h("span.muted", { title: "Language" }, language)];
  return [label, whole(documents), whole(passages), size(bytes), actions];
}

export async function refreshCollections() {
  const collections = await listCollections();
  const json = JSON.stringify(collections);
  if (json === shownJson) return; // Drawing the table again would lose the focus.
  shownJson = json;
  setOptions($("#collection-names"), collections.map(({ name }) => name));
  const headings = ["Name", "Documents", "Passages", "Size", ""];
  put(region, collections.length ? table(headings, collections.map(row)) : empty("None yet"));
}
