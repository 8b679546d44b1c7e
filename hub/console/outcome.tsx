// What an action did travels in the address of the next page, so any replica can show it.
import type { FC } from "hono/jsx";
import { mac, sameMac } from "../../protocol/crypto.js";
import { Notice } from "../../src/platform/web/parts.js";
import type { Page } from "./visit.js";

/** Proxies limit the length of an address. */
const longestText = 600;

/** So that nobody can make the console say something by sending a link. */
const proofOf = (c: Page, text: string): string => mac(c.var.csrf, `done ${text}`);

/** Goes on to a page of the console, which says `text` at its top. */
export function done(c: Page, page: string, text: string): Response {
  const url = new URL(page, c.req.url);
  url.searchParams.set("done", text.length > longestText ? `${text.slice(0, longestText)}…` : text);
  url.searchParams.set("proof", proofOf(c, url.searchParams.get("done") ?? ""));
  return c.redirect(url.pathname + url.search + url.hash, 303);
}

export const Outcome: FC<{ c: Page }> = ({ c }) => {
  const { done: text, proof = "" } = c.req.query();
  return text && sameMac(proof, proofOf(c, text)) ? <Notice tone="good" message={text} urgent /> : null;
};
