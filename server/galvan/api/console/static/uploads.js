// Sends files to a collection, one job each.

import { collectionPath, listCollections, send } from "./api.js";
import { $, button, h, put } from "./dom.js";
import { failure, loading } from "./states.js";

const listed = (text) => text.split(",").map((part) => part.trim());

function readOptions(given) {
  const options = Object.fromEntries(Object.entries(given).filter(([, value]) => value));
  options.text_fields &&= listed(options.text_fields);
  options.field_types &&= Object.fromEntries(
    listed(options.field_types).map((pair) => [pair.split("=")[0], pair.split("=")[1] ?? ""]),
  );
  return Object.keys(options).length ? options : undefined;
}

/** What makes the collection if need be, and then starts the job. */
function uploadRequests(collection, file, { model, options }) {
  const path = collectionPath(collection);
  const query = new URLSearchParams({ filename: file.name });
  if (options) query.set("options", JSON.stringify(options));
  return [
    { method: "PUT", path, json: model ? { model } : undefined },
    { method: "POST", path: `${path}/jobs?${query}`, file },
  ];
}

async function start(file, { collection, model, ...given }) {
  // A dropped folder looks like a file until it is read.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error("It cannot be read. If it is a folder, drop the files that are in it.");
  });
  const isNew = !(await listCollections()).some((one) => one.name === collection);
  const options = readOptions(given);
  const requests = uploadRequests(collection, file, { model: isNew && model, options });
  await send(requests[0]);
  return [await send(requests[1]), requests];
}

/** `fields` are the upload form's. `onJob` hears of each job, with the requests that made it. */
export async function upload(files, fields, onJob) {
  const rows = files.map((file) => h("div", loading(`Sending ${file.name}…`)));
  $("#uploads").append(...rows);
  for (const [index, file] of files.entries()) {
    const row = rows[index];
    try {
      onJob(...(await start(file, fields)));
      row.remove();
    } catch (error) {
      const dismiss = button("Dismiss", () => row.remove());
      put(row, failure({ message: `${file.name}: ${error.message}` }, dismiss));
    }
  }
}
