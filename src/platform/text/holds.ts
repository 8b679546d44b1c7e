import type { Hold } from "../../../protocol/declaration.js";
import { formatCount } from "./format.js";

export const rowsText = (rows: number): string => `${formatCount(rows)} ${rows === 1 ? "row" : "rows"}`;

const holdTexts: Record<string, (name: string, rows: string) => string> = {
  buffered: (_, rows) => `${rows} in its write buffer`,
  scheduled: (name) => `pipeline ${name} waits for its next run`,
  running: (name) => `pipeline ${name} has work to do`,
  failing: (name) => `pipeline ${name} is failing`,
  paused: (name) => `pipeline ${name} is paused`,
  open_window: (name, rows) => `pipeline ${name} has ${rows} in open windows`,
  settling: (name) => `${name || "a file"} is still being written`,
  disconnected: (name) => `pipeline ${name} does not hear its source`,
  offline: (name) => `it does not hear ${name}`,
  relayed: (name) => `nothing has been passed on yet from its spoke ${name}`,
  quarantined: (name, rows) => `${name} has ${rows} in quarantine`,
  unreadable: (name) => `pipeline ${name} has passed over part of its source`,
  unshippable: (name) => `${name} cannot be shipped`,
  replaced: () => "its device was replaced, and may have had rows that it never declared",
};

/** A hold in words, the same on the spoke and on the hub. */
export function holdText({ reason, name = "", rows, detail }: Omit<Hold, "since">): string {
  const text = holdTexts[reason]?.(name, rows === undefined ? "rows" : rowsText(rows)) ?? `${reason} ${name}`.trim();
  return detail ? `${text} (${detail.replace(/\.$/, "")})` : text;
}
