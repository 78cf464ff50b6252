/** The models and the jobs of a server. Options are the routes' own fields. */

import { type Batching, type Items, inBatches } from "./batches.js";
import { Collection } from "./collection.js";
import { JobError } from "./errors.js";
import { type Cancellable, type ClientOptions, Server, segment, sleep } from "./requests.js";
import type { Job, Schemas } from "./types.js";

type Options<Name extends keyof Schemas, Given extends string = "input"> = Batching &
  Omit<Schemas[Name], Given>;

interface Cutting {
  /** Told the places of inputs that were cut to the model's limit. */
  onTruncated?: (places: number[]) => void;
}

export class Client {
  readonly #server: Server;

  constructor(options: ClientOptions = {}) {
    this.#server = new Server(options);
  }

  async models(call: Cancellable = {}): Promise<Schemas["ModelCard"][]> {
    return (await this.#server.ask<Schemas["ModelList"]>("GET", "/v1/models", call)).data;
  }

  /** A vector for each text. Give queries `input_type: "query"`. */
  embed(
    texts: Items<string>,
    options: Options<"EmbeddingsRequest", "input" | "encoding_format"> & Cutting = {},
  ): Promise<Float32Array[]> {
    return inBatches(texts, options, async (input, start) => {
      const own = { input, encoding_format: "base64" };
      const reply = await this.#post<"EmbeddingsReply">("embeddings", own, options, start);
      return reply.data.map(({ embedding }) => {
        const bytes = Uint8Array.from(atob(embedding as string), (byte) => byte.charCodeAt(0));
        return new Float32Array(bytes.buffer);
      });
    });
  }

  /** For each text, a vector for each token, and one for each of that text's `spans`. */
  tokenEmbeddings(
    texts: Items<string>,
    options: Options<"TokenEmbeddingsRequest"> = {},
  ): Promise<Schemas["TextEmbeddings"][]> {
    return inBatches(texts, { batchSize: 32, ...options }, async (input, start) => {
      const own = { input, spans: options.spans?.slice(start, start + input.length) };
      return (await this.#post<"TokenEmbeddingsReply">("token-embeddings", own, options)).data;
    });
  }

  /** The documents by relevance to the query, best first. */
  async rerank(
    query: string,
    documents: Items<Schemas["RerankRequest"]["documents"][number]>,
    options: Options<"RerankRequest", "query" | "documents"> & Cutting = {},
  ): Promise<Schemas["RerankResult"][]> {
    const all = await inBatches(documents, options, async (batch, start) => {
      const own = { query, documents: batch };
      const { results } = await this.#post<"RerankReply">("rerank", own, options, start);
      return results.map((result) => ({ ...result, index: start + result.index }));
    });
    all.sort((a, b) => b.relevance_score - a.relevance_score);
    return all.slice(0, options.top_n ?? undefined);
  }

  /** For each text or pair of texts, the labels, best first. */
  classify(
    inputs: Items<string | [string, string]>,
    options: Options<"ClassifyRequest"> & Cutting = {},
  ): Promise<Schemas["Label"][][]> {
    return inBatches(inputs, options, async (input, start) => {
      return (await this.#post<"ClassifyReply">("classify", { input }, options, start)).data;
    });
  }

  /** For each text, its labelled spans. */
  tag(texts: Items<string>, options: Options<"TagRequest"> = {}): Promise<Schemas["Tag"][][]> {
    return inBatches(texts, options, async (input) => {
      return (await this.#post<"TagReply">("tag", { input }, options)).data;
    });
  }

  /** The spans of the context that best answer the question. */
  async answer(
    question: string,
    context: string,
    options: Omit<Schemas["AnswerRequest"], "question" | "context"> & Cancellable = {},
  ): Promise<Schemas["Answer"][]> {
    return (await this.#post<"AnswerReply">("answer", { question, context }, options)).data;
  }

  async #post<Reply extends keyof Schemas>(
    route: string,
    own: object,
    { signal, batchSize, onProgress, onTruncated, ...fields }: Batching & Cutting,
    start = 0,
  ): Promise<Schemas[Reply]> {
    type Answer = Schemas[Reply] & { truncated?: number[] };
    const body = { ...fields, ...own };
    const reply = await this.#server.ask<Answer>("POST", `/v1/${route}`, { body, signal });
    if (reply.truncated?.length) onTruncated?.(reply.truncated.map((place) => start + place));
    return reply;
  }

  /** Sends nothing. */
  collection(name: string): Collection {
    return new Collection(this.#server, name);
  }

  async collections(call: Cancellable = {}): Promise<Schemas["CollectionList"]["collections"]> {
    const reply = await this.#server.ask<Schemas["CollectionList"]>("GET", "/v1/collections", call);
    return reply.collections;
  }

  /** Every collection's jobs, newest first. */
  async jobs(call: Cancellable = {}): Promise<Job[]> {
    return (await this.#server.ask<{ jobs: Job[] }>("GET", "/v1/jobs", call)).jobs;
  }

  /** A job as it is now. */
  async job(job: Job | string, call: Cancellable = {}): Promise<Job> {
    return this.#server.ask("GET", jobPath(job), call);
  }

  /** Stop a job. What it has stored stays. */
  async cancel(job: Job | string, { signal }: Cancellable = {}): Promise<Job> {
    return this.#server.ask("DELETE", jobPath(job), { signal, write: "repeatable" });
  }

  /** The job once it is done. If it ends otherwise, a `JobError`. */
  async wait(
    job: Job | string,
    { signal, onProgress }: Cancellable & { onProgress?: (job: Job) => void } = {},
  ): Promise<Job> {
    for (let pause = 20; ; pause = Math.min(2 * pause, 500)) {
      const now = await this.job(job, { signal });
      onProgress?.(now);
      if (now.state === "done") return now;
      if (now.state === "failed" || now.state === "cancelled") throw new JobError(now);
      await sleep(pause, signal);
    }
  }
}

/** The part of a text that a span covers. Offsets count code points, and `String.slice` does not. */
export function slice(text: string, { start, end }: { start: number; end: number }): string {
  return [...text].slice(start, end).join("");
}

function jobPath(job: Job | string): string {
  return `/v1/jobs/${segment(typeof job === "string" ? job : job.id)}`;
}
