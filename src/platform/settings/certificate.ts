import fs from "node:fs";
import path from "node:path";
import type { NodeSettings } from "./node.js";

/** What a node's listeners encrypt with, unless TLS is off. */
export function readCertificate(dir: string, { tls }: NodeSettings): { cert: Buffer; key: Buffer } | undefined {
  if (tls.cert === undefined && tls.key === undefined) return undefined;
  if (!tls.cert || !tls.key) throw new Error("only one of tls.cert and tls.key is set");
  return { cert: fs.readFileSync(path.resolve(dir, tls.cert)), key: fs.readFileSync(path.resolve(dir, tls.key)) };
}
