/** Names for the generated types. */

import type { components } from "./schema.js";

export type Schemas = components["schemas"];

/** A field with a default is optional in the schema, though every reply holds it. */
type Filled<T, Inner> = Required<Omit<T, keyof Inner>> & Inner;

export type Job = Filled<Schemas["Job"], { progress: Required<Schemas["Progress"]> }>;
export type Upserted = Required<Schemas["Upserted"]>;
export type Hit = Omit<Schemas["Hit"], "scores"> & { scores: Required<Schemas["Scores"]> };
