export { Client, slice } from "./client.js";
export { Collection } from "./collection.js";
export * from "./errors.js";
export type { Batching, Items } from "./batches.js";
export type { Cancellable, ClientOptions } from "./requests.js";
export type { components, operations, paths } from "./schema.js";
export type { FacetCount, Hit, Hits, Job, Listing, Schemas, Upserted } from "./types.js";
