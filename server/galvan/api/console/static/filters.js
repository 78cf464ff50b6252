// Turns the search form's conditions into a filter for the server.

import { collectionPath, get, send } from "./api.js";
import { $, button, h, setOptions } from "./dom.js";

const OPERATORS = {
  is: "$eq",
  "is not": "$ne",
  "is over": "$gt",
  "is at least": "$gte",
  "is under": "$lt",
  "is at most": "$lte",
};
const conditions = $("#conditions");
const jsonInput = $("#filter-json");
let latestCollection;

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

/** Reads a value as JSON if it can, so 2024 is a number and "2024" is a string. */
function parseValue(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function chosenConditions() {
  const filters = [];
  for (const row of conditions.children) {
    const controls = row.querySelectorAll("input, select");
    const [field, operator, value] = Array.from(controls, (control) => control.value.trim());
    if (field) filters.push({ [field]: { [operator]: parseValue(value) } });
  }
  return filters;
}

/** The count reminds the user of a filter while its panel is collapsed. */
function showCount() {
  let count = chosenConditions().length;
  if (jsonInput.value.trim()) count++;
  const badge = $("#filter-count");
  badge.textContent = count;
  badge.hidden = count === 0;
}

export function readFilter() {
  const filters = chosenConditions();
  try {
    if (jsonInput.value.trim()) filters.push(JSON.parse(jsonInput.value));
  } catch (cause) {
    throw new Error('The filter is not valid JSON. Write it like {"year": 2024}.', { cause });
  }
  return filters.length > 1 ? { $and: filters } : filters[0];
}

/** Suggests the fields of the collection's first documents. */
export async function suggestFields(collection) {
  latestCollection = collection;
  const request = get(`${collectionPath(collection)}/documents?limit=20`);
  // These are only hints, so an error is ignored. The search itself will report it.
  const page = await send(request).catch(() => ({ documents: [] }));
  if (collection !== latestCollection) return;
  const fields = new Set(page.documents.flatMap(({ metadata }) => Object.keys(metadata)));
  setOptions($("#fields"), [...fields]);
}

$("#add-condition").onclick = addCondition;
$("#filters").oninput = showCount;
