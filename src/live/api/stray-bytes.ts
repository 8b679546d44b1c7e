import { isUtf8 } from "node:buffer";

/** A well-formed UTF-8 sequence, or else one byte above ASCII. */
const sequence =
  /[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]|(?:\xf0[\x90-\xbf]|\xf4[\x80-\x8f]|[\xf1-\xf3][\x80-\xbf])[\x80-\xbf]{2}|[\x80-\xff]/g;
/** A body with more is not text. */
const mostStrays = 100_000;

/** Writes each byte that is not UTF-8 as `\xe9`. InfluxDB 1 and 2 store such bytes, and devices do send them. */
export function spellStrayBytes(body: Buffer): Buffer {
  if (isUtf8(body)) return body;
  const text = body.toString("latin1");
  const parts: string[] = [];
  let from = 0;
  for (const { 0: found, index } of text.matchAll(sequence)) {
    if (found.length > 1) continue;
    if (parts.push(`${text.slice(from, index)}\\x${found.charCodeAt(0).toString(16)}`) > mostStrays) return body;
    from = index + 1;
  }
  return Buffer.from(parts.join("") + text.slice(from), "latin1");
}
