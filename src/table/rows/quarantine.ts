import { isUtf8 } from "node:buffer";
import type { Rows } from "./rows.js";
import { TimedRows } from "./write.js";

export const quarantineTable = "quarantine.ingest";

/** A row for what a live source could not read, in the form that pipelines give theirs. It reaches the hub like any other. */
export function quarantined(now: number, step: string, reason: string, row: object, payload?: Buffer): Rows {
  const rows = new TimedRows(quarantineTable);
  const content =
    payload && (isUtf8(payload) ? { payload: payload.toString() } : { base64: payload.toString("base64") });
  rows.setMicros(0, Math.floor(now) * 1000);
  for (const [name, text] of Object.entries({ step, reason, row: JSON.stringify({ ...row, ...content }) })) {
    rows.column(name, "text").add(0, text);
  }
  rows.count++;
  return rows.finish();
}
