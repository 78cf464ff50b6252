// Shows the view that the address names.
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
let visit;

function show() {
  const name = Object.keys(VIEWS).find((one) => location.hash === `#${one}`) ?? "search";
  const losesFocus = document.activeElement.closest("main");
  for (const one of Object.keys(VIEWS)) {
    $(`#${one}-view`).hidden = one !== name;
    $(`nav [href="#${one}"]`).ariaCurrent = one === name ? "page" : null;
  }
  const section = $(`#${name}-view`);
  document.title = `${$("h1", section).textContent} · Galvan`;
  visit?.abort();
  const { signal } = (visit = new AbortController());
  $(".body", section).hidden = true;
  fill($(".gate", section), async () => {
    const instead = await VIEWS[name].open(signal);
    if (signal.aborted) return;
    $(".body", section).hidden = Boolean(instead);
    if (losesFocus) $("input, textarea", section)?.focus();
    return instead;
  });
}

for (const close of document.querySelectorAll("dialog .close")) {
  close.onclick = () => close.closest("dialog").close();
}
addEventListener("hashchange", show);
onKeyChange(show);
show();
