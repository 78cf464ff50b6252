/** What is sent, when it is sent again, and what a reply means. */

import * as errors from "./errors.js";
import type { Schemas } from "./types.js";

export interface ClientOptions {
  url?: string;
  apiKey?: string;
  /** Milliseconds for one attempt. */
  timeout?: number;
  retries?: number;
  fetch?: typeof fetch;
}

export interface Cancellable {
  signal?: AbortSignal;
}

interface Call extends Cancellable {
  body?: object;
  query?: Record<string, string | number | boolean | null | undefined>;
  /** A write is repeatable if it leaves the same state however often it arrives. A job is made so
   * by a key, which every attempt carries: the server starts one job for a key. */
  write?: "repeatable" | "job" | "once";
}

interface Failure {
  error: errors.GalvanError;
  /** Whether the server may have acted. */
  lost: boolean;
  /** Whether another attempt could succeed. */
  passing: boolean;
  retryAfter: number;
}

const FIRST_PAUSE = 250;
const LONGEST_PAUSE = 8000;
const LONGEST_RETRY_AFTER = 120_000;
// Only Node says why a fetch failed. Elsewhere, any request may have been sent.
const NEVER_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];
const BY_STATUS: Record<number, typeof errors.GalvanError> = {
  400: errors.InvalidInputError,
  401: errors.UnauthorizedError,
  403: errors.ForbiddenError,
  404: errors.NotFoundError,
  409: errors.ConflictError,
  413: errors.TooLargeError,
  429: errors.OverloadedError,
};

export class Server {
  readonly url: string;
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    const { url = "http://127.0.0.1:8000", apiKey = "" } = options;
    this.url = (url.includes("://") ? url : `http://${url}`).replace(/(\/v1)?\/*$/, "");
    if (!/^https?:/.test(this.url) || !URL.canParse(this.url)) {
      throw new errors.InvalidInputError(`Cannot use the URL ${url}.`);
    }
    if (/[^ -~]/.test(apiKey.trim())) {
      throw new errors.InvalidInputError("The API key must be printable ASCII. Check it.");
    }
    this.#options = { ...options, apiKey: apiKey.trim() };
  }

  async ask<T>(method: string, path: string, call: Call = {}): Promise<T> {
    const query = Object.entries(call.query ?? {}).filter(([, value]) => value != null);
    const search = new URLSearchParams(query.map(([k, v]): [string, string] => [k, String(v)]));
    const url = `${this.url}${path}${query.length ? "?" : ""}${search}`;
    const request = this.#request(method, call);
    let inDoubt = false;
    for (let attempt = 0; ; attempt++) {
      const outcome = await this.#attempt(url, request, call.signal);
      if ("content" in outcome) return outcome.content as T;
      const { error, lost, passing, retryAfter } = outcome;
      inDoubt ||= lost && call.write !== undefined;
      const mayRetry = passing && !(inDoubt && call.write === "once");
      if (mayRetry && attempt < (this.#options.retries ?? 5) && retryAfter <= LONGEST_RETRY_AFTER) {
        // Spread out, so that clients that were refused together do not return together.
        const backoff = Math.min(FIRST_PAUSE * 2 ** attempt, LONGEST_PAUSE);
        await sleep(retryAfter + (backoff * (1 + Math.random())) / 2, call.signal);
        continue;
      }
      if (!inDoubt) throw error;
      throw new errors.UncertainError(
        `The answer to ${method} ${path} was lost, so the write may or may not have been made. ` +
          `Look before you repeat it. Last error: ${error.message}`,
        { cause: error },
      );
    }
  }

  #request(method: string, { body, write }: Call): RequestInit {
    const isFile = body instanceof Blob;
    const headers = new Headers();
    if (body) headers.set("content-type", `application/${isFile ? "octet-stream" : "json"}`);
    if (this.#options.apiKey) headers.set("authorization", `Bearer ${this.#options.apiKey}`);
    if (write === "job") {
      headers.set("idempotency-key", crypto.getRandomValues(new Uint32Array(4)).join("-"));
    }
    return { method, headers, body: isFile ? body : body && encode(body), redirect: "manual" };
  }

  async #attempt(
    url: string,
    request: RequestInit,
    given?: AbortSignal,
  ): Promise<{ content: unknown } | Failure> {
    const { fetch: send = fetch, timeout = 300_000 } = this.#options;
    const late = AbortSignal.timeout(timeout);
    let reply: Response, text: string;
    try {
      reply = await send(url, { ...request, signal: given ? AbortSignal.any([given, late]) : late });
      text = await reply.text();
    } catch (cause) {
      given?.throwIfAborted();
      const { message, cause: inner } = cause as Error & { cause?: { code?: string } };
      const said = `Cannot reach ${this.url} (${inner?.code ?? message}). Is it serving?`;
      const error = new errors.UnreachableError(said, { cause });
      // A server that is slow to answer may still be at work, and gains nothing from more.
      const passing = !late.aborted && inner?.code !== "UND_ERR_HEADERS_TIMEOUT";
      return { error, lost: !NEVER_SENT.includes(inner?.code ?? ""), passing, retryAfter: 0 };
    }
    const content = parsed(text);
    return reply.ok && content ? { content } : this.#refusal(reply, content);
  }

  #refusal({ status, headers }: Response, content: unknown): Failure {
    type Said = Partial<Schemas["ErrorReply"] & Schemas["ErrorDetail"]> | undefined;
    const said = (content as Said)?.error ?? (content as Said); // rerank has Cohere's shape
    const kind = said?.message || [413, 429].includes(status) ? BY_STATUS[status] : undefined;
    const foreign = `${this.url} does not answer as Galvan does (${status}). Check the URL.`;
    const error = new (kind ?? errors.ServerError)(said?.message ?? foreign);
    const requestId = headers.get("x-request-id") ?? undefined;
    const wait = headers.get("retry-after") ?? "0"; // seconds, or a date
    const retryAfter = Number.isNaN(+wait) ? Date.parse(wait) - Date.now() : 1000 * +wait;
    return {
      error: Object.assign(error, { status, code: said?.code, requestId }),
      // Galvan's own 503 did nothing. A proxy's may come after the server has acted.
      lost: [502, 503, 504].includes(status) && said?.code !== "unavailable",
      passing: [408, 429, 502, 503, 504].includes(status),
      retryAfter: Math.max(retryAfter || 0, 0),
    };
  }
}

/** JSON would turn NaN into null, a typed array into an object, and a set or map into `{}`. */
export function encode(content: unknown): string {
  return JSON.stringify(content, (key, value: unknown) => {
    if (typeof value === "number" && !Number.isFinite(value)) {
      throw new errors.InvalidInputError(`${key} is ${value}, which cannot be sent as JSON.`);
    }
    if (value instanceof Map) return Object.fromEntries(value);
    const isList = value instanceof Set || ArrayBuffer.isView(value);
    return isList ? Array.from(value as Iterable<unknown>) : value;
  });
}

/** A collection's name or a job's id. Anything else could lead to another route. */
export function segment(name: string): string {
  if (/^[a-z0-9_-]+$/.test(name)) return name;
  throw new errors.InvalidInputError(
    `A name is lower-case letters, digits, - and _; not ${JSON.stringify(name)}.`,
  );
}

export function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const stop = () => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", stop);
      resolve();
    }, milliseconds);
    signal?.addEventListener("abort", stop, { once: true });
  });
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
