/** Sends any iterable in requests of a size that the server takes, reading it only as needed. */

import { InvalidInputError, TooLargeError } from "./errors.js";
import { type Cancellable, encode } from "./requests.js";

export type Items<T> = Iterable<T> | AsyncIterable<T>;

export interface Batching extends Cancellable {
  batchSize?: number;
  /** Told after each batch how many items are done. */
  onProgress?: (done: number) => void;
}

const MOST_INPUTS = 2048; // the server's limit
const BATCH_CHARACTERS = 1_000_000; // a batch ends at this, to keep under the token limit

/** What `send` returns for each batch, joined. It is also given the first item's place. */
export async function inBatches<T, R>(
  items: Items<T>,
  { batchSize = 256, onProgress }: Batching,
  send: (batch: T[], start: number) => Promise<R[]>,
): Promise<R[]> {
  if (!(batchSize >= 1 && batchSize <= MOST_INPUTS)) {
    throw new InvalidInputError(`batchSize must be 1 to ${MOST_INPUTS}.`);
  }
  const results: R[][] = [];
  let done = 0;

  // Only the server can count tokens, so it is left to say when a batch is too large.
  async function halving(batch: T[]): Promise<void> {
    try {
      results.push(await send(batch, done));
    } catch (error) {
      if (!(error instanceof TooLargeError) || batch.length === 1) throw error;
      await halving(batch.slice(0, batch.length >> 1));
      return halving(batch.slice(batch.length >> 1));
    }
    done += batch.length;
    onProgress?.(done);
  }

  let batch: T[] = [];
  let weight = 0;
  // A string is one item, though it can be iterated.
  for await (const item of typeof items === "string" ? [items as T] : items) {
    const sent = encode([item]);
    batch.push(JSON.parse(sent)[0]); // a copy, since a generator may fill the same object again
    weight += sent.length;
    if (batch.length >= batchSize || weight >= BATCH_CHARACTERS) {
      await halving(batch);
      [batch, weight] = [[], 0];
    }
  }
  if (batch.length) await halving(batch);
  return results.flat();
}
