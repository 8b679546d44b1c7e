import { parseMongoUrl } from "./url.js";

interface Given {
  url: string;
  password?: string;
  query?: string;
  key?: string[];
  match?: object;
  changes?: unknown;
}

/** Refuses the options that mean nothing to MongoDB. */
export function checkMongoOptions(given: Given, refuse: (key: string, message: string) => void): void {
  const url = parseMongoUrl(given.url);
  // In a `map`, an item may stand for any part of the URL.
  if (!url?.database && !given.url.includes("${"))
    refuse("url", "must be mongodb://USER@HOST,HOST/DATABASE, with any @ or / in a password percent-encoded");
  if (url && !url.user && given.password !== undefined) refuse("password", "needs a user in the URL");
  if (given.query) refuse("query", "is SQL; on MongoDB give a table, with `match` to filter it");
  if (given.key) refuse("key", "is always _id on MongoDB");
  if (given.changes && given.match)
    refuse("match", "cannot filter changes, since a delete has only its _id; filter the _current table");
}
