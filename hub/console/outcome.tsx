// What an action did travels in the address of the next page, so any replica can show it.
import type { FC } from "hono/jsx";
import { mac, sameMac } from "../../protocol/crypto.js";
import { Notice } from "../../src/platform/web/parts.js";
import type { Page } from "./visit.js";

/** nginx takes 4 kB of headers by default, and each byte may take three in an address. */
const mostBytes = 900;

function clipped(text: string): string {
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(mostBytes));
  return read < text.length ? `${text.slice(0, read)}…` : text;
}

/** So that nobody can make the console say something by sending a link. */
const proofOf = (c: Page, text: string): string => mac(c.var.csrf, `done ${text}`);

/** Goes on to a page of the console, which says `text` at its top. */
export function done(c: Page, page: string, text: string): Response {
  const url = new URL(page, c.req.url);
  url.searchParams.set("done", clipped(text));
  url.searchParams.set("proof", proofOf(c, url.searchParams.get("done") ?? ""));
  return c.redirect(url.pathname + url.search + url.hash, 303);
}

export const Outcome: FC<{ c: Page }> = ({ c }) => {
  const { done: text, proof = "" } = c.req.query();
  return text && sameMac(proof, proofOf(c, text)) ? <Notice tone="good" message={text} urgent /> : null;
};
