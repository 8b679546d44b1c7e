// Checks "complete" both ways: it is said only when true, and is not denied for want of rows that nobody asked for.

import type { Answer, Machine } from "./machine.js";
import { isIn, type Rows, timeOfRow } from "./model.js";
import { hour } from "./steps/step.js";
import type { Device, World } from "./world.js";

interface Question {
  hub: Machine;
  device: Device;
  table: "written" | "logged" | "hourly";
  /** Of the rows' own time, with the end left out. */
  range?: [from: number, to: number];
  through?: number;
}

interface Reply {
  data: [n: number, copies: number][];
  complete: boolean;
  completeness: { missing: number; unseen: number; behind: number; gaps: { kind: string; table: string | null }[] };
  /** In a refusal. */
  silent?: object[];
}

const iso = (ms: number): string => new Date(ms).toISOString();
const rowsOf = ({ device, table }: Question): Rows => device.model.tables[table === "hourly" ? "written" : table];

function sqlOf({ device, table, range }: Question): string {
  const times = range ? ` AND time >= '${iso(range[0])}' AND time < '${iso(range[1])}'` : "";
  const spoke = table === "hourly" ? "ship" : "_spoke";
  return `SELECT n, count(*) FROM plant.${table} WHERE ${spoke} = '${device.id}'${times} GROUP BY n`;
}

const textOf = (question: Question): string =>
  `${question.hub.name}'s answer to «${sqlOf(question)}»${question.through ? ` through ${iso(question.through)}` : ""}`;

function ask(question: Question): Promise<Answer<Reply> | undefined> {
  const { hub, through } = question;
  return hub.call<Reply>("query", { sql: sqlOf(question), through: through && iso(through) });
}

/** A complete answer has each row that was taken in before its moment, once. */
function checkRows(world: World, question: Question, { data }: Reply): void {
  const { range: [from, to] = [0, Infinity], through = 0 } = question;
  const rows = rowsOf(question);
  const copies = new Map(data);
  for (const [n, takenAt] of rows.takenAt.entries()) {
    const count = copies.get(n) ?? 0;
    const isDue = takenAt < through && from <= timeOfRow(n) && timeOfRow(n) < to && !isIn(rows.mayBeLost, n);
    if (count === 0 ? isDue : count > 1 && !isIn(rows.mayRepeat, n)) {
      world.fail(`${textOf(question)} is complete, and has row ${n} ${count} times.`);
    }
  }
  world.note("it has its rows", "complete answer");
}

/** A missing file holds rows in a run of numbers, so one that touches the range leaves an absent row on either side. */
async function checkGaps(world: World, question: Question, [from, to]: [number, number]): Promise<void> {
  const rows = rowsOf(question);
  const before = await ask({ ...question, range: undefined });
  const again = before?.status === 200 ? await ask(question) : undefined;
  if (!before || again?.status !== 200) return;
  // A relay's parcel may declare rows of any table and time.
  if (!again.body.completeness.gaps.some(({ kind, table }) => kind === "missing" && table !== null)) return;
  const held = new Map(before.body.data);
  const absent = Array.from({ length: rows.sent }, (_, n) => n).filter((n) => !held.has(n));
  if (absent.some((n) => timeOfRow(n) < to) && absent.some((n) => timeOfRow(n) >= from)) {
    return world.note("its gap is real", "gap in range");
  }
  world.fail(`${textOf(question)} has a gap, though only rows ${absent} are absent.`);
}

/** A spoke that cannot ask its hub for the time must trust its own clock, and a hub's is all that it has. */
function areClocksTrusted(world: World, { machine }: Device): boolean {
  return !world.hub.wasAhead && !(machine.wasAhead && world.drives.length > 0);
}

export async function askAtRandom(world: World, device: Device): Promise<void> {
  const { dice, hubModel } = world;
  // A file that has rotted on the hub goes unnoticed until the scrub reaches it.
  if (hubModel.damaged.size > 0) return;
  const hub = dice.chance(0.2) ? world.hub : world.topHub;
  const hasRollup = world.hasRollup && hub === world.topHub;
  const filled = (["written", "logged"] as const).filter((table) => device.model.tables[table].sent > 0);
  const table = hasRollup && filled.includes("written") && dice.chance(0.5) ? "hourly" : dice.pick(filled);
  if (!table) return;
  const question: Question = { hub, device, table };
  const { sent, takenAt, mayRepeat } = rowsOf(question);
  if (dice.chance(0.6)) {
    const from = Math.floor(timeOfRow(dice.between(0, sent + 6) - 3) / hour) * hour;
    question.range = [from, from + dice.between(1, 4) * hour];
  }
  // Just after a row was taken in is the hardest moment to vouch for.
  const moment = (dice.pick(takenAt.slice(-9)) ?? hub.trueTime()) + dice.magnitude(3000);
  if (areClocksTrusted(world, device) && dice.chance(0.6)) question.through = Math.min(moment, hub.trueTime());

  const answer = await ask(question);
  if (answer?.status === 200) {
    if (answer.body.complete) return checkRows(world, question, answer.body);
    if (question.through) return world.fail(`${textOf(question)} was given, and is not complete.`);
  } else if (!answer?.body.completeness?.missing) return;
  // A rollup has the gaps of every spoke, and a file that a device reads again may have rows that the hub has.
  if (question.range && table !== "hourly" && mayRepeat.length === 0)
    await checkGaps(world, { ...question, through: undefined }, question.range);
}

/** Nothing is awaited: all that the answer lacks is named as lost, unreadable or in conflict. */
const namesOnlyLosses = ({ completeness: found, silent = [] }: Reply): boolean =>
  found !== undefined && found.missing + found.unseen + found.behind + silent.length === 0;

/** What keeps a table from being complete, apart from its losses if it may have some. */
export async function stillAwaited(
  world: World,
  { through, mayHaveLosses }: { through?: number; mayHaveLosses: boolean },
): Promise<string | undefined> {
  for (const device of world.devices) {
    for (const table of ["written", "logged", ...(world.hasRollup ? ["hourly" as const] : [])] as const) {
      const question: Question = { hub: world.topHub, device, table, through };
      if (rowsOf(question).acknowledged === 0) continue;
      const answer = await ask(question);
      if (answer?.status === 200 && answer.body.complete) checkRows(world, question, answer.body);
      // A table of which every row is lost does not exist.
      else if (mayHaveLosses && answer && (namesOnlyLosses(answer.body) || answer.body.code === "unknown_table"))
        world.note("only losses remain", "named loss");
      else return `${textOf(question)} is not complete: ${answer?.body.message ?? JSON.stringify(answer?.body)}`;
    }
  }
  return undefined;
}
