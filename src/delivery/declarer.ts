import { type Declaration, declarationLimits, type Hold, holdsTag } from "../../protocol/declaration.js";
import type { Receipt } from "../../protocol/receipt.js";
import { holdsOf } from "../platform/holds.js";
import type { BaseNode } from "../platform/module.js";
import { HubTime } from "./hub-time.js";

/** A declaration on its way. Times are by the monotonic clock. */
export interface Declaring {
  declared: Declaration;
  madeAt: number;
  /** Of its holds, if it has any. */
  tag?: string;
}

const clipped = (text: string | undefined, most: number): string | undefined =>
  text && text.length > most ? `${text.slice(0, most - 3).replace(/\p{Cs}$/u, "")}...` : text;
const bytesOf = (holds: Hold[]): number => Buffer.byteLength(JSON.stringify(holds));

/** One hold that keeps back at least as much as all of these, which have one reason. */
function merged(holds: Hold[]): Hold {
  const moments = holds.flatMap(({ since }) => since ?? []);
  const rows = holds.reduce((sum, hold) => sum + (hold.rows ?? 0), 0);
  const [{ reason, name }] = holds as [Hold];
  const all = clipped(name && holds.length > 1 ? `${name} and ${holds.length - 1} more` : name, declarationLimits.name);
  return { reason, name: all, since: moments.length > 0 ? Math.min(...moments) : undefined, rows: rows || undefined };
}

/** Makes holds fit a header: first without their details, then with the longest kinds as one hold on every table. */
export function fitted(given: Hold[]): Hold[] {
  const { name, detail, bytes, holds: most } = declarationLimits;
  const fits = (holds: Hold[]): boolean => holds.length <= most && bytesOf(holds) <= bytes;
  let holds: Hold[] = given.map((hold) => ({
    ...hold,
    ...{ name: clipped(hold.name, name), detail: clipped(hold.detail, detail) },
    tables: hold.tables?.some((table) => table.length > 512) ? undefined : hold.tables,
  }));
  if (!fits(holds)) holds = holds.map(({ detail: _, ...hold }) => hold);
  const kinds = [...new Set(holds.map(({ reason }) => reason))].map((reason) =>
    holds.filter((hold) => hold.reason === reason),
  );
  for (const kind of kinds.sort((a, b) => bytesOf(b) - bytesOf(a))) {
    if (!fits(holds)) holds = [...holds.filter((hold) => !kind.includes(hold)), merged(kind)];
  }
  return holds;
}

/** Says how far this node has declared what it took in. The ledger's head must be read after it has. */
export class Declarer {
  /** When the last declaration that the hub took was made, by the monotonic clock. */
  takenAt = Number.NEGATIVE_INFINITY;
  #takenTag?: string;
  #lastOffsetMs = Number.POSITIVE_INFINITY;
  /** The holds' moments in the hub's time, by their own. Each is worked out once, whatever the clock does later. */
  #moments = new Map<number, number>();

  private constructor(
    private readonly node: BaseNode,
    readonly hubTime: HubTime,
  ) {}

  static async open(node: BaseNode): Promise<Declarer> {
    return new Declarer(node, await HubTime.open(node));
  }

  /** In full, as a drive carries it. */
  async declare(): Promise<Declaration> {
    const { offsetMs } = this.hubTime;
    const now = Math.floor(this.node.system.clock.now() + offsetMs);
    const own = await holdsOf(this.node.services);
    const moments = new Map<number, number>();
    const inHubTime = (since: number): number => {
      // If this clock has jumped since the last declaration, the moment may be from before the jump or after it.
      const guess = Math.floor(since + Math.min(offsetMs, this.#lastOffsetMs));
      const isAhead = guess > this.node.system.clock.now() + offsetMs + 1;
      const moment = this.#moments.get(since) ?? (since <= 0 || isAhead ? 0 : Math.max(0, guess));
      moments.set(since, moment);
      return moment;
    };
    const all = own.map((hold) => (hold.since === undefined ? hold : { ...hold, since: inHubTime(hold.since) }));
    // What sets back every table for a moment needs no words.
    const isLag = ({ reason }: Hold): boolean => reason === "scanning";
    const through = Math.min(now, ...all.filter(isLag).map(({ since = now }) => since));
    const holds = fitted(
      all.filter((hold) => !isLag(hold) && (hold.reason !== "buffered" || (hold.since ?? 0) < through)),
    );
    [this.#moments, this.#lastOffsetMs] = [moments, offsetMs];
    return { through, ...(holds.length > 0 && { holds }) };
  }

  /** For a request. One that only tests the link declares nothing, and says so. */
  async forRequest(isProbe: boolean): Promise<Declaring> {
    const madeAt = this.node.system.clock.elapsed();
    const declared = isProbe ? { through: 0 } : await this.declare();
    const tag = declared.holds && holdsTag(declared.holds);
    return {
      madeAt,
      tag,
      declared: tag && tag === this.#takenTag ? { through: declared.through, same: tag } : declared,
    };
  }

  async answered({ declared, madeAt, tag }: Declaring, { time, repeat_holds }: Receipt): Promise<void> {
    const before = this.hubTime.offsetMs;
    await this.hubTime.learn(time, madeAt);
    if (declared.through === 0) return;
    this.#takenTag = repeat_holds ? undefined : tag;
    // One that was made by a slow clock is worth making again.
    if (!repeat_holds && this.hubTime.offsetMs - before < 1000) this.takenAt = Math.max(this.takenAt, madeAt);
  }
}
