// Sends requests. One is `{method, path, json?, file?, saved?}`, which curl.js can also write out.

import { askForKey, key } from "./key.js";

const SERVER = new URL("..", import.meta.url); // keeps a proxy's prefix
let writes = 0;

export const get = (path) => ({ method: "GET", path });
export const post = (path, json) => ({ method: "POST", path, json });
export const urlOf = (request) => new URL(request.path, SERVER).href;
export const collectionPath = (name) => `v1/collections/${encodeURIComponent(name)}`;

export const MODELS = get("v1/models");

export const listModels = async () => (await send(MODELS)).data;
export const listCollections = async () => (await send(get("v1/collections"))).collections;

/** The reply's JSON or text. Throws an error whose message is fit to show. */
export async function send(request, signal) {
  const [sent, writesBefore] = [key(), writes];
  const { status, ok, content } = await exchange(request, sent, signal);
  if (request.file || ["PUT", "DELETE"].includes(request.method)) writes++;
  // A read that a write overtook would bring back a cancelled job, or a deleted collection.
  if (request.method === "GET" && writes !== writesBefore) return send(request, signal);
  if (ok) return content;
  if (status === 401) {
    if (key() !== sent || (await askForKey({ refused: Boolean(sent) }))) {
      return send(request, signal);
    }
    throw new Error('This server needs an API key. Enter it under "API key", at the top.');
  }
  throw new Error(content.error?.message ?? content.error ?? `The server answered ${status}.`);
}

async function exchange(request, apiKey, signal) {
  const { method, json, file } = request;
  const headers = { "content-type": file ? "application/octet-stream" : "application/json" };
  // A header holds bytes, and the server compares them with the key's UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(apiKey ?? ""));
  if (apiKey) headers.authorization = `Bearer ${bytes}`;
  try {
    const body = file ?? JSON.stringify(json);
    const reply = await fetch(urlOf(request), { method, headers, body, signal });
    const isJson = reply.headers.get("content-type")?.split(";")[0] === "application/json";
    const content = await (isJson ? reply.json() : reply.text());
    return { status: reply.status, ok: reply.ok, content };
  } catch (cause) {
    throw new Error("The server did not answer. Check that it is still running.", { cause });
  }
}
