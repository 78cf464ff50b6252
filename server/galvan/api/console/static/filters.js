// Turns the search form's conditions into a filter for the server.

import { collectionPath, get, send } from "./api.js";
import { $, button, h, setOptions } from "./dom.js";
import { splitAtCommas } from "./format.js";

const OPERATORS = {
  is: "$eq",
  "is not": "$ne",
  "is over": "$gt",
  "is at least": "$gte",
  "is under": "$lt",
  "is at most": "$lte",
  "starts with": "$prefix",
  "has all of": "$all",
};
const TEXT_FIELDS = ["$id", "$title"];
const conditions = $("#conditions");
const jsonInput = $("#filter-json");
let latestCollection;

function addCondition(name = "", text = "") {
  const field = h("input", { autocomplete: "off", value: name });
  field.setAttribute("list", "fields");
  const operator = h("select", Object.entries(OPERATORS).map((pair) => new Option(...pair)));
  const value = h("input", { placeholder: "2024, true or any text", value: text });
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
  return field;
}

/** Reads a value as JSON if it can, so 2024 is a number and "2024" is a string. */
function parseValue(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function parseOperand(field, operator, text) {
  const parseText = (part) => (typeof parseValue(part) === "string" ? parseValue(part) : part);
  const parse = operator === "$prefix" || TEXT_FIELDS.includes(field) ? parseText : parseValue;
  if (operator !== "$all") return parse(text);
  return Array.isArray(parseValue(text)) ? parseValue(text) : splitAtCommas(text).map(parse);
}

/** Returns undefined if the row names no field. */
function conditionOf(row) {
  const controls = row.querySelectorAll("input, select");
  const [field, operator, text] = Array.from(controls, (control) => control.value.trim());
  return field ? { [field]: { [operator]: parseOperand(field, operator, text) } } : undefined;
}

const chosenConditions = () => Array.from(conditions.children, conditionOf).filter(Boolean);

function rowOf(field, value) {
  const wanted = JSON.stringify({ [field]: { $eq: value } });
  return Array.from(conditions.children).find((row) => JSON.stringify(conditionOf(row)) === wanted);
}

export const hasCondition = (field, value) => Boolean(rowOf(field, value));

/** Adds the condition that a field has a value, or removes it if it is there. */
export function toggleCondition(field, value) {
  const row = rowOf(field, value);
  if (row) row.remove();
  else addCondition(field, JSON.stringify(value));
  showCount();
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
  setOptions($("#fields"), [...fields, ...TEXT_FIELDS]);
}

$("#add-condition").onclick = () => addCondition().focus();
$("#filters").oninput = showCount;
