// What reading by a cursor keeps between runs, on any database.
import { Fault } from "../../../../../protocol/fault.js";
import type { StepContext } from "../../../step.js";
import { positionKey } from "./definition.js";

/** How the `of` of a read with no cursor starts. */
export const wholeRead = "the whole read";
/** How many rows with the last cursor are remembered, and how much of each one's hash. */
export const [maxTies, hashDigits] = [50_000, 16];

/** `of` says what the position must be in. Without a cursor, a position only lets the very same read go on. */
export function savedPosition<Position extends { of: string }>(context: StepContext, of: string): Position | undefined {
  const position = context.state.get<Position>(positionKey);
  if (!position || position.of === of) return position;
  if (position.of?.startsWith(wholeRead)) return undefined;
  const message = `The step's position is in ${position.of ?? "a log of changes"}, and it now reads ${of}.`;
  const remedy = `Put the options back, or read everything again with \`hubward run ${context.run.pipeline} --reset\`.`;
  throw new Fault("conflict", "cursor_changed", message, remedy);
}

/** Says in `status` which rows the cursor cannot see. */
export function setNotices(context: StepContext, notices: string[]): void {
  const notice = notices.join(" ") || undefined;
  if (notice === context.state.get("notice")) return;
  if (notice) {
    context.state.set("notice", notice);
    context.log("warn", notice);
  } else context.state.delete("notice");
}

export const tooManyTies = (cursor: string): string =>
  `Over ${maxTies} rows have the latest ${cursor}. One more with that value is read only if its key is higher.`;
