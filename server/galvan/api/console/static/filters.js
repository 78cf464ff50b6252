// The search form's conditions, as the server's filter.

import { collectionPath, get, send } from "./api.js";
import { $, button, h, offer } from "./dom.js";

const OPERATORS = {
  is: "$eq",
  "is not": "$ne",
  "is over": "$gt",
  "is at least": "$gte",
  "is under": "$lt",
  "is at most": "$lte",
};
const conditions = $("#conditions");
const written = $("#filter-json");
let suggesting;

function addCondition() {
  const field = h("input", { autocomplete: "off" });
  field.setAttribute("list", "fields");
  const operator = h("select", Object.entries(OPERATORS).map((pair) => new Option(...pair)));
  const value = h("input", { placeholder: "2024, true or any text" });
  const row = h(
    "div.row",
    h("label", "Field", field),
    h("label", "Test", operator),
    h("label.wide", "Value", value),
    button("Remove", () => {
      row.remove();
      showCount();
      $("#add-condition").focus();
    }),
  );
  conditions.append(row);
  field.focus();
}

/** 2024 is a number and true a boolean. Quotes make a text of them. */
function typed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function chosenConditions() {
  return Array.from(conditions.children)
    .map((row) => Array.from(row.querySelectorAll("input, select"), (one) => one.value.trim()))
    .filter(([field]) => field)
    .map(([field, operator, value]) => ({ [field]: { [operator]: typed(value) } }));
}

/** So that a filter is not forgotten while it is folded away. */
function showCount() {
  const count = chosenConditions().length + Boolean(written.value.trim());
  Object.assign($("#filter-count"), { textContent: count, hidden: !count });
}

export function readFilter() {
  const all = chosenConditions();
  try {
    if (written.value.trim()) all.push(JSON.parse(written.value));
  } catch (cause) {
    throw new Error('The filter is not valid JSON. Write it like {"year": 2024}.', { cause });
  }
  return all.length > 1 ? { $and: all } : all[0];
}

/** Suggests the fields of the collection's first documents. */
export async function suggestFields(collection) {
  suggesting = collection;
  const page = await send(get(`${collectionPath(collection)}/documents?limit=20`)).catch(
    () => ({ documents: [] }), // only a hint; the search itself will say what is wrong
  );
  if (collection !== suggesting) return;
  offer($("#fields"), [...new Set(page.documents.flatMap((one) => Object.keys(one.metadata)))]);
}

$("#add-condition").onclick = addCondition;
$("#filters").oninput = showCount;
