import type { Notice } from "./notice.js";

/** One call on its way: its JSON, and the same for people. */
export interface Call {
  json: string;
  notice(): Promise<Notice>;
}

/** Trying again would not help. Any other error leaves the call in the queue. */
export class Refused extends Error {}

/** The service asks for a pause. */
export class Throttled extends Error {
  constructor(readonly waitMs: number) {
    super("the webhook answered 429, and asks for fewer calls");
  }
}
