/** Builds requests, decides when to retry them, and turns replies into results or errors. */

import * as errors from "./errors.js";
import type { Schemas } from "./types.js";

export interface ClientOptions {
  url?: string;
  apiKey?: string;
  /** The time limit for one attempt, in milliseconds. */
  timeout?: number;
  retries?: number;
  fetch?: typeof fetch;
}

export interface Cancellable {
  signal?: AbortSignal;
}

interface RequestOptions extends Cancellable {
  body?: object;
  query?: Record<string, string | number | boolean | null | undefined>;
  /**
   * An idempotent write leaves the same state however often it arrives, so it is safe to retry.
   * So is starting a job: every attempt carries the same key, and the server starts only one job.
   */
  write?: "idempotent" | "job" | "non-idempotent";
}

interface Failure {
  error: errors.GalvanError;
  /** Whether the server may have acted on the request. */
  mayHaveActed: boolean;
  /** Whether another attempt could succeed. */
  isTransient: boolean;
  retryAfter: number;
}

type ErrorBody = Partial<Schemas["ErrorReply"] & Schemas["ErrorDetail"]>;

const DEFAULT_URL = "http://127.0.0.1:8000";
const DEFAULT_RETRIES = 5;

// All times are in milliseconds.
const DEFAULT_TIMEOUT = 300_000;
const FIRST_BACKOFF = 250;
const MAX_BACKOFF = 8000;
const MAX_RETRY_AFTER = 120_000;

// Only Node says why a fetch failed. Elsewhere, any failed request may have been sent.
const NEVER_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];
const GATEWAY_STATUSES = [502, 503, 504];
const TRANSIENT_STATUSES = [408, 429, ...GATEWAY_STATUSES];
const BY_STATUS: Record<number, typeof errors.GalvanError> = {
  400: errors.InvalidInputError,
  401: errors.UnauthorizedError,
  403: errors.ForbiddenError,
  404: errors.NotFoundError,
  409: errors.ConflictError,
  413: errors.TooLargeError,
  429: errors.OverloadedError,
};

/** A server's address, and the settings that apply to every request to it. */
export class Server {
  readonly url: string;
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    const { url = DEFAULT_URL, apiKey = "" } = options;
    const urlWithScheme = url.includes("://") ? url : `http://${url}`;
    this.url = urlWithScheme.replace(/(\/v1)?\/*$/, "");
    if (!/^https?:/.test(this.url) || !URL.canParse(this.url)) {
      throw new errors.InvalidInputError(`Cannot use the URL ${url}.`);
    }
    if (/[^ -~]/.test(apiKey.trim())) {
      throw new errors.InvalidInputError("The API key must be printable ASCII. Check it.");
    }
    this.#options = { ...options, apiKey: apiKey.trim() };
  }

  /** Send a request, retrying it where that is safe, and return the reply's JSON. */
  async request<T>(method: string, path: string, options: RequestOptions = {}): Promise<T> {
    const url = this.url + path + queryString(options.query);
    const init = this.#requestInit(method, options);
    const retries = this.#options.retries ?? DEFAULT_RETRIES;
    let mayHaveWritten = false;
    for (let attempt = 0; ; attempt++) {
      const outcome = await this.#attempt(url, init, options.signal);
      if ("content" in outcome) return outcome.content as T;

      const { error, mayHaveActed, isTransient, retryAfter } = outcome;
      if (mayHaveActed && options.write) mayHaveWritten = true;
      const isSafe = !(mayHaveWritten && options.write === "non-idempotent");
      const isWithinLimits = attempt < retries && retryAfter <= MAX_RETRY_AFTER;
      if (isTransient && isSafe && isWithinLimits) {
        await sleep(retryAfter + backoff(attempt), options.signal);
      } else if (mayHaveWritten) {
        throw new errors.UncertainError(
          `The answer to ${method} ${path} was lost, so the write may or may not have been made. ` +
            `Check before you repeat it. Last error: ${error.message}`,
          { cause: error },
        );
      } else {
        throw error;
      }
    }
  }

  #requestInit(method: string, { body, write }: RequestOptions): RequestInit {
    const headers = new Headers();
    const init: RequestInit = { method, headers, redirect: "manual" };
    if (body instanceof Blob) {
      headers.set("content-type", "application/octet-stream");
      init.body = body;
    } else if (body) {
      headers.set("content-type", "application/json");
      init.body = encodeJson(body);
    }
    if (this.#options.apiKey) headers.set("authorization", `Bearer ${this.#options.apiKey}`);
    if (write === "job") {
      headers.set("idempotency-key", crypto.getRandomValues(new Uint32Array(4)).join("-"));
    }
    return init;
  }

  async #attempt(
    url: string,
    init: RequestInit,
    callerSignal?: AbortSignal,
  ): Promise<{ content: unknown } | Failure> {
    const { fetch: send = fetch, timeout = DEFAULT_TIMEOUT } = this.#options;
    const timeoutSignal = AbortSignal.timeout(timeout);
    let reply: Response;
    let text: string;
    try {
      const signal = callerSignal ? AbortSignal.any([callerSignal, timeoutSignal]) : timeoutSignal;
      reply = await send(url, { ...init, signal });
      text = await reply.text();
    } catch (cause) {
      callerSignal?.throwIfAborted();
      return this.#connectionFailure(cause as Error, timeoutSignal.aborted);
    }
    const content = parseJson(text);
    if (reply.ok && content) return { content };
    return this.#replyFailure(reply, content as ErrorBody | undefined);
  }

  #connectionFailure(cause: Error, hasTimedOut: boolean): Failure {
    const code = (cause.cause as { code?: string } | undefined)?.code;
    const message = `Cannot reach ${this.url} (${code ?? cause.message}). Is it serving?`;
    return {
      error: new errors.UnreachableError(message, { cause }),
      mayHaveActed: !NEVER_SENT.includes(code ?? ""),
      // A server that is slow to answer may still be working, so a retry only adds load.
      isTransient: !hasTimedOut && code !== "UND_ERR_HEADERS_TIMEOUT",
      retryAfter: 0,
    };
  }

  #replyFailure({ status, headers }: Response, body?: ErrorBody): Failure {
    // The rerank route follows Cohere, whose errors are not wrapped in an "error" field.
    const details = body?.error ?? body;
    // If a proxy or another service answered, only its 413 and 429 mean what Galvan's do.
    const isMeaningful = Boolean(details?.message) || status === 413 || status === 429;
    const errorType = isMeaningful ? (BY_STATUS[status] ?? errors.ServerError) : errors.ServerError;
    const error = new errorType(
      details?.message ?? `${this.url} does not answer as Galvan does (${status}). Check the URL.`,
    );
    error.status = status;
    error.code = details?.code;
    error.requestId = headers.get("x-request-id") ?? undefined;
    return {
      error,
      // Galvan's own 503 means that it did nothing. A proxy's may come after it has acted.
      mayHaveActed: GATEWAY_STATUSES.includes(status) && error.code !== "unavailable",
      isTransient: TRANSIENT_STATUSES.includes(status),
      retryAfter: readRetryAfter(headers),
    };
  }
}

/** JSON would turn NaN into null, a typed array into an object, and a set or map into `{}`. */
export function encodeJson(content: unknown): string {
  return JSON.stringify(content, (key, value: unknown) => {
    if (typeof value === "number" && !Number.isFinite(value)) {
      throw new errors.InvalidInputError(`${key} is ${value}, which cannot be sent as JSON.`);
    }
    if (value instanceof Map) return Object.fromEntries(value);
    const isList = value instanceof Set || ArrayBuffer.isView(value);
    return isList ? Array.from(value as Iterable<unknown>) : value;
  });
}

/** Check a collection's name or a job's id, since other characters could change the route. */
export function pathSegment(name: string): string {
  if (/^[a-z0-9_-]+$/.test(name)) return name;
  throw new errors.InvalidInputError(
    `${JSON.stringify(name)} is not a valid name. Use only lower-case letters, digits, - and _.`,
  );
}

export function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const onAbort = () => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", onAbort);
      resolve();
    }, milliseconds);
    signal?.addEventListener("abort", onAbort, { once: true });
  });
}

function queryString(query: RequestOptions["query"]): string {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(query ?? {})) {
    if (value !== null && value !== undefined) parameters.set(name, String(value));
  }
  const encoded = parameters.toString();
  return encoded ? `?${encoded}` : "";
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Read the Retry-After header, which holds either a number of seconds or a date. */
function readRetryAfter(headers: Headers): number {
  const header = headers.get("retry-after") ?? "0";
  const seconds = Number(header);
  const milliseconds = Number.isNaN(seconds) ? Date.parse(header) - Date.now() : 1000 * seconds;
  return Number.isNaN(milliseconds) ? 0 : Math.max(milliseconds, 0);
}

function backoff(attempt: number): number {
  const longest = Math.min(FIRST_BACKOFF * 2 ** attempt, MAX_BACKOFF);
  // The jitter keeps clients that were refused together from returning together.
  return longest * (0.5 + Math.random() / 2);
}
