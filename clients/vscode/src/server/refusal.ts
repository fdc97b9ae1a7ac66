/** A request that the server refused, and how to say so. */

import type { ResponseError } from "@protocol";

const HELD = "Another window or program is using this thread. Try again when it has finished.";
const RUNNING = "A turn is still running in this thread. Stop it, or wait for its end.";

export class Refusal extends Error {
  readonly reason: string | undefined;
  /** The files that it is about, for some reasons. */
  readonly paths: string[];

  constructor(error: ResponseError) {
    super(error.message);
    this.reason = error.data?.reason;
    this.paths = Array.isArray(error.data?.paths) ? error.data.paths : [];
  }
}

export function isRefusal(error: unknown, reason: string): error is Refusal {
  return error instanceof Refusal && error.reason === reason;
}

/** What to tell the user of a failure. */
export function messageOf(error: unknown): string {
  if (isRefusal(error, "thread-has-writer")) return HELD;
  if (isRefusal(error, "turn-active")) return RUNNING;
  return error instanceof Error ? error.message : String(error);
}
