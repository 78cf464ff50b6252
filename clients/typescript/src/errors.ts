/** Every error that the client throws on purpose. */

import type { Job } from "./types.js";

/** The base class. `status`, `code` and `requestId` are set if the server sent them. */
export class GalvanError extends Error {
  override name = this.constructor.name;
  status?: number;
  code?: string;
  requestId?: string;
}

/** The request is wrong, and would be refused again. */
export class InvalidInputError extends GalvanError {}
/** The input exceeds one of the server's limits. */
export class TooLargeError extends InvalidInputError {}
/** The request has no valid API key. */
export class UnauthorizedError extends GalvanError {}
/** The request is not allowed with this API key, or from this origin. */
export class ForbiddenError extends GalvanError {}
/** No model, collection, document or job has that name. */
export class NotFoundError extends GalvanError {}
/** The request conflicts with what is already stored. */
export class ConflictError extends GalvanError {}
/** The server was still too busy after the last retry. */
export class OverloadedError extends GalvanError {}
/** The server, its model or its disk failed, or the reply did not come from Galvan. */
export class ServerError extends GalvanError {}
/** No answer came, and nothing was changed. */
export class UnreachableError extends GalvanError {}
/** A write was sent and its answer was lost, so it may or may not have been made. */
export class UncertainError extends GalvanError {}

/** A job that was waited for failed or was cancelled. */
export class JobError extends GalvanError {
  constructor(readonly job: Job) {
    super(job.error ?? `The job ${job.id} was ${job.state}.`);
  }
}
