// Uploads files to a collection. Each file becomes a job.

import { collectionPath, listCollections, send } from "./api.js";
import { $, button, h, put } from "./dom.js";
import { splitAtCommas } from "./format.js";
import { failure, loading } from "./states.js";

function parsePairs(text, parse = (value) => value) {
  const entries = splitAtCommas(text).map((pair) => {
    const [name, ...value] = pair.split("=");
    return [name, parse(value.join("="))];
  });
  return Object.fromEntries(entries);
}

/** A value is JSON if it can be read so without loss. So 2024 is a number, and 1.10 is text. */
function parseValue(text) {
  try {
    const value = JSON.parse(text);
    return JSON.stringify(value) === text ? value : text;
  } catch {
    return text;
  }
}

function readOptions(optionFields) {
  const options = Object.fromEntries(Object.entries(optionFields).filter(([, value]) => value));
  options.text_fields &&= splitAtCommas(options.text_fields);
  options.field_types &&= parsePairs(options.field_types);
  options.metadata &&= parsePairs(options.metadata, parseValue);
  return Object.keys(options).length ? options : undefined;
}

/** Returns the request that creates the collection if needed, and the one that starts the job. */
function uploadRequests(collection, file, { settings, options }) {
  const path = collectionPath(collection);
  const query = new URLSearchParams({ filename: file.name });
  query.set("modified", new Date(file.lastModified).toISOString());
  if (options) query.set("options", JSON.stringify(options));
  return [
    { method: "PUT", path, json: settings },
    { method: "POST", path: `${path}/jobs?${query}`, file },
  ];
}

async function start(file, { collection, model, language, ...optionFields }) {
  // A dropped folder looks like a file until it is read.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error("It cannot be read. If it is a folder, drop the files that are in it.");
  });
  const isNew = !(await listCollections()).some(({ name }) => name === collection);
  const options = readOptions(optionFields);
  const given = { model: model || undefined, language: language.trim() || undefined };
  const settings = isNew ? given : undefined;
  const requests = uploadRequests(collection, file, { settings, options });
  const [createCollection, startJob] = requests;
  await send(createCollection);
  return { job: await send(startJob), requests };
}

/** `fields` come from the upload form. `onJob` gets each job and the requests that started it. */
export async function upload(files, fields, onJob) {
  const rows = files.map((file) => h("div", loading(`Sending ${file.name}…`)));
  $("#uploads").append(...rows);
  for (const [index, file] of files.entries()) {
    const row = rows[index];
    try {
      const { job, requests } = await start(file, fields);
      onJob(job, requests);
      row.remove();
    } catch (error) {
      const dismiss = button("Dismiss", () => row.remove());
      put(row, failure({ message: `${file.name}: ${error.message}` }, dismiss));
    }
  }
}
