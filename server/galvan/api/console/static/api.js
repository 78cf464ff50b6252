// Sends requests to the server.
//
// A request is `{method, path, json?, file?, download?}`. curl.js can write one as a command.

import { askForKey, key } from "./key.js";

const SERVER = new URL("..", import.meta.url); // A relative URL keeps a proxy's prefix.
let writeCount = 0;

export const get = (path) => ({ method: "GET", path });
export const post = (path, json) => ({ method: "POST", path, json });
export const urlOf = (request) => new URL(request.path, SERVER).href;
export const collectionPath = (name) => `v1/collections/${encodeURIComponent(name)}`;

export const MODELS = get("v1/models");

export const listModels = async () => (await send(MODELS)).data;
export const listCollections = async () => (await send(get("v1/collections"))).collections;

/** Returns the reply's JSON or text, or throws an error whose message can be shown to the user. */
export async function send(request, signal) {
  const sentKey = key();
  const writeCountBefore = writeCount;
  const { status, ok, content } = await fetchReply(request, sentKey, signal);
  if (request.file || ["PUT", "DELETE"].includes(request.method)) writeCount++;
  // A read that a write overtook is repeated. Its reply could still show a cancelled job as
  // running, or list a deleted collection.
  if (request.method === "GET" && writeCount !== writeCountBefore) return send(request, signal);
  if (ok) return content;
  if (status === 401) {
    const hasNewKey = key() !== sentKey || (await askForKey({ refused: Boolean(sentKey) }));
    if (hasNewKey) return send(request, signal);
    throw new Error('This server needs an API key. Enter it under "API key", at the top.');
  }
  throw new Error(content.error?.message ?? content.error ?? `The server answered ${status}.`);
}

async function fetchReply(request, apiKey, signal) {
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
