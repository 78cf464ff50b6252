// Words and tokens coloured by a value from 0 to 1, which is also written under each.

import { h } from "./dom.js";

const LONGEST = 2000; // characters; more than this cannot be taken in by eye

export const token = (tag, text) => h(`${tag}.token`, h("span", text), h("small"));

export function paint(element, value, label) {
  element.style.setProperty("--heat", Math.min(1, Math.max(0, value)));
  element.lastChild.textContent = label;
}

export const sentence = (parts) => h("p.sentence", { dir: "auto" }, parts);

export const legend = (low, high) => h("span.legend", low, h("i"), high);

export function checkLength(text) {
  if (Array.from(text).length > LONGEST) {
    throw new Error(`This view shows up to ${LONGEST} characters of a text. Shorten it.`);
  }
}
