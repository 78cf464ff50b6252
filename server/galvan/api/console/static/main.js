// Shows the view that the URL's hash names.
//
// A view's `open(signal)` loads what it needs. If it returns an empty state, that is shown in
// place of the view. The signal aborts when the view is left.

import { $ } from "./dom.js";
import * as electra from "./electra.js";
import * as files from "./files.js";
import { onKeyChange } from "./key.js";
import * as search from "./search.js";
import * as server from "./server.js";
import { fill } from "./states.js";
import * as words from "./words.js";

const VIEWS = { search, files, words, electra, server };
let viewController;

function show() {
  const name = Object.keys(VIEWS).find((view) => location.hash === `#${view}`) ?? "search";
  const losesFocus = document.activeElement.closest("main");
  for (const view of Object.keys(VIEWS)) {
    $(`#${view}-view`).hidden = view !== name;
    $(`nav [href="#${view}"]`).ariaCurrent = view === name ? "page" : null;
  }
  const section = $(`#${name}-view`);
  document.title = `${$("h1", section).textContent} · Galvan`;
  viewController?.abort();
  viewController = new AbortController();
  const { signal } = viewController;
  $(".body", section).hidden = true;
  fill($(".view-state", section), async () => {
    const emptyState = await VIEWS[name].open(signal);
    if (signal.aborted) return;
    $(".body", section).hidden = Boolean(emptyState);
    if (losesFocus) $("input, textarea", section)?.focus();
    return emptyState;
  });
}

for (const close of document.querySelectorAll("dialog .close")) {
  close.onclick = () => close.closest("dialog").close();
}
addEventListener("hashchange", show);
onKeyChange(show);
show();
