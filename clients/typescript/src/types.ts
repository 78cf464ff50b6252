/** Short names for the types that are generated from the OpenAPI document. */

import type { components } from "./schema.js";

export type Schemas = components["schemas"];

/** A field with a default is optional in the schema, though every reply holds it. */
type Complete<T, Overrides> = Required<Omit<T, keyof Overrides>> & Overrides;

export type Job = Complete<Schemas["Job"], { progress: Required<Schemas["Progress"]> }>;
export type Upserted = Required<Schemas["Upserted"]>;
export type FacetCount = Schemas["FacetCount"];
/** What a search with `facets` returns: the hits, with the counts of all that match. */
export type Hits = Hit[] & { facets: Record<string, FacetCount[]>; total?: number };
export type Listing = Schemas["DocumentPage"] | Schemas["SortedPage"];
export type Hit = Omit<Schemas["Hit"], "scores"> & { scores: Required<Schemas["Scores"]> };
