/** One collection on a server, which need not exist yet. */

import { type Batching, type Items, inBatches } from "./batches.js";
import { InvalidInputError } from "./errors.js";
import { type Cancellable, type Server, encode, segment } from "./requests.js";
import type { paths } from "./schema.js";
import type { Hit, Job, Schemas, Upserted } from "./types.js";

type Stored = Schemas["DocumentReply"];
type WithVector<T> = Omit<T, "vector"> & { vector?: number[] | Float32Array | null };
type UploadQuery = NonNullable<paths["/v1/collections/{name}/jobs"]["post"]["parameters"]["query"]>;
type UploadOptions = Omit<UploadQuery, "options" | "prepared"> & {
  options?: Schemas["ReadOptions"];
};

export class Collection {
  readonly #server: Server;
  readonly #path: string;

  constructor(
    server: Server,
    readonly name: string,
  ) {
    this.#server = server;
    this.#path = `/v1/collections/${segment(name)}`;
  }

  /** Make the collection. If it exists and agrees with what is given, nothing changes. */
  create(
    options: Schemas["CollectionRequest"] & Cancellable = {},
  ): Promise<Schemas["Description"]> {
    const { signal, ...body } = options;
    return this.#server.ask("PUT", this.#path, { body, signal, write: "repeatable" });
  }

  describe(call: Cancellable = {}): Promise<Schemas["Description"]> {
    return this.#server.ask("GET", this.#path, call);
  }

  /** Remove the collection and all that it holds. */
  async drop({ signal }: Cancellable = {}): Promise<void> {
    // Sent again, it could remove a new collection of the same name.
    await this.#server.ask("DELETE", this.#path, { signal, write: "once" });
  }

  /** Store the documents in place of any with the same ids. Each batch is stored all or none. */
  async upsert(
    documents: Items<string | WithVector<Schemas["DocumentBody"]>>,
    options: Batching = {},
  ): Promise<Upserted> {
    const parts = await inBatches(documents, options, async (batch) => {
      const body = { documents: batch.map((one) => (typeof one === "string" ? { text: one } : one)) };
      const call = { body, signal: options.signal, write: "repeatable" } as const;
      return [await this.#server.ask<Upserted>("POST", `${this.#path}/documents`, call)];
    });
    const sum = (count: "added" | "updated" | "unchanged") =>
      parts.reduce((total, part) => total + part[count], 0);
    return {
      ids: parts.flatMap((part) => part.ids),
      added: sum("added"),
      updated: sum("updated"),
      unchanged: sum("unchanged"),
      truncated: parts.flatMap((part) => part.truncated),
    };
  }

  async get(id: string, call: Cancellable = {}): Promise<Stored> {
    return this.#server.ask("GET", this.#document(id), call);
  }

  /** Merge into a document's metadata. Null removes a key. */
  async patch(id: string, metadata: Stored["metadata"], call: Cancellable = {}): Promise<Stored> {
    const body = { metadata };
    return this.#server.ask("PATCH", this.#document(id), { ...call, body, write: "repeatable" });
  }

  /** Every document, in the order first stored. */
  async *documents({ signal }: Cancellable = {}): AsyncGenerator<Stored> {
    let page: Schemas["DocumentPage"] = { documents: [], next: 0 };
    while (page.next !== null) {
      const query = { after: page.next };
      page = await this.#server.ask("GET", `${this.#path}/documents`, { query, signal });
      yield* page.documents;
    }
  }

  /** Delete by ids or by a filter, and count what was there. An empty filter is refused. */
  async delete({ signal, ...body }: Schemas["DeleteRequest"] & Cancellable): Promise<number> {
    checkDefined(body.filter ?? {});
    // Sent again, a filter could match documents that were stored in between.
    const call = { body, signal, write: body.filter ? "once" : "repeatable" } as const;
    return (await this.#server.ask<Schemas["Deleted"]>("POST", `${this.#path}/delete`, call)).deleted;
  }

  /** The best documents, each with its best passages. With a `vector`, the query may be null. */
  async search(
    query: string | null,
    { signal, ...fields }: WithVector<Omit<Schemas["SearchRequest"], "query">> & Cancellable = {},
  ): Promise<Hit[]> {
    checkDefined(fields.filter ?? {});
    const call = { body: { ...fields, query }, signal };
    return (await this.#server.ask<{ hits: Hit[] }>("POST", `${this.#path}/search`, call)).hits;
  }

  /** Start a job that indexes a file. `filename`, by default a `File`'s own, tells its format. */
  upload(
    file: Blob & { name?: string },
    { signal, options, ...rest }: UploadOptions & Cancellable = {},
  ): Promise<Job> {
    const query = { filename: file.name, ...rest, options: options && encode(options) };
    const call = { body: file, query, signal, write: "job" } as const;
    return this.#server.ask("POST", `${this.#path}/jobs`, call);
  }

  /** Start a job that moves the collection to another served model, or to other chunking. */
  reindex({ signal, ...body }: Schemas["ReindexRequest"] & Cancellable): Promise<Job> {
    return this.#server.ask("POST", `${this.#path}/reindex`, { body, signal, write: "job" });
  }

  /** The collection's jobs, newest first. */
  async jobs(call: Cancellable = {}): Promise<Job[]> {
    return (await this.#server.ask<{ jobs: Job[] }>("GET", `${this.#path}/jobs`, call)).jobs;
  }

  #document(id: string): string {
    if (id === "." || id === "..") {
      throw new InvalidInputError(`fetch cannot put the id ${id} in a URL. Use documents().`);
    }
    return `${this.#path}/documents/${encodeURIComponent(id)}`;
  }
}

/** JSON would leave the condition out, and the filter would match more than was meant. */
function checkDefined(filter: object): void {
  for (const [key, value] of Object.entries(filter)) {
    if (value === undefined) throw new InvalidInputError(`The filter's ${key} is undefined.`);
    if (typeof value === "object" && value !== null) checkDefined(value);
  }
}
