import fs from "node:fs";
import path from "node:path";
import type { Context, MiddlewareHandler } from "hono";
import { sha256 } from "../../../protocol/crypto.js";
import { built } from "../package.js";

const folder = built("web/");
const types: Record<string, string> = { ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml" };

const policy = [
  "default-src 'none'",
  ...["script", "style", "img", "connect"].map((kind) => `${kind}-src 'self'`),
  "form-action 'self'",
  "base-uri 'none'",
  "frame-ancestors 'none'",
].join("; ");

/** Pages run no inline code, load nothing from elsewhere, and are never framed or stored. */
export const pageHeaders: MiddlewareHandler = async (c, next) => {
  c.header("content-security-policy", policy);
  c.header("x-content-type-options", "nosniff");
  c.header("referrer-policy", "same-origin");
  c.header("cache-control", "no-store");
  await next();
};

/** The files that one set of pages loads. Each URL names its content, so a browser may keep it for good. */
export class Assets<Name extends string> {
  readonly #files: Map<string, { text: string; tag: string }>;

  constructor(
    private readonly base: string,
    names: Name[],
  ) {
    const read = (name: string): string => fs.readFileSync(new URL(name, folder), "utf8");
    const texts = names.map((name) => [name, read(name)] as const);
    this.#files = new Map(texts.map(([name, text]) => [name, { text, tag: sha256(text).slice(0, 12) }]));
  }

  url(name: Name): string {
    return `${this.base}/${name}?v=${this.#files.get(name)?.tag}`;
  }

  serve(c: Context): Response {
    const name = path.basename(c.req.path);
    const file = this.#files.get(name);
    if (!file) return c.text("There is no such file.", 404);
    // During an upgrade, a replica may be asked for another version's file.
    if (c.req.query("v") === file.tag) c.header("cache-control", "public, max-age=31536000, immutable");
    return c.body(file.text, 200, { "content-type": `${types[path.extname(name)]}; charset=utf-8` });
  }
}
