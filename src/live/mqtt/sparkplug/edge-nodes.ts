// What is known of the edge nodes and devices behind one broker, and the gaps in what they have sent.
import type { Hold } from "../../../../protocol/declaration.js";
import type { SourceGap } from "../../../../protocol/ledger.js";
import type { Node } from "../../../platform/module.js";
import { Mutex } from "../../../platform/system/mutex.js";
import { Misfit } from "../../../table/types.js";
import type { IngestTables } from "../../schema.js";

export type Born = [name: string, alias: string | null, type: number | null][];

/** An edge node, named `group/node`, or a device, named `group/node/device`. It is stored as JSON. */
export interface Sender {
  table: string;
  /** Its last message's time: by its own clock, as its rows have it, and by this node's. */
  at: number;
  heardAt: number;
  /** When its death arrived. */
  diedAt?: number;
  born?: Born;
  bdSeq?: string;
  /** Stored only when a connection ends in good order. After a crash, nobody knows which message was the last. */
  seq?: number;
}

const mostSenders = 50_000;
const mostBornBytes = 32e6;
/** One that stays dead for this long is taken to be out of use, and holds its table back no longer. */
const mourningMs = 86_400_000;
const weightOf = (born: Born = []): number => born.reduce((sum, [name]) => sum + name.length + 40, 0);
/** The present, by a sender's own clock. */
const clockOf = ({ at, heardAt }: Sender, now: number): number => at + now - heardAt;

export class EdgeNodes {
  readonly #senders = new Map<string, Sender>();
  /** The edge nodes that have been heard on this connection. */
  readonly #heard = new Set<string>();
  readonly #changed = new Set<string>();
  readonly #gaps = new Map<string, SourceGap>();
  readonly #saving = new Mutex();
  #bornBytes = 0;
  /** Set by a change that must be stored before its message is acknowledged. */
  isPressing = false;

  constructor(
    private readonly node: Node,
    private readonly session: string,
  ) {}

  async load(): Promise<void> {
    const all = this.node.db.withTables<IngestTables>().selectFrom("sparkplug_senders").selectAll();
    for (const { name, state } of await all.where("session", "=", this.session).execute())
      this.#senders.set(name, JSON.parse(state));
    for (const { born } of this.#senders.values()) this.#bornBytes += weightOf(born);
  }

  bornOf(name: string): Born | undefined {
    return this.#senders.get(name)?.born;
  }

  /** Notes a birth or data, from an edge node or through it. Returns whether messages are missing before it. */
  hear(edge: string, heard: Pick<Sender, "table" | "at" | "heardAt" | "seq">, isBirth: boolean): boolean {
    const [before, isFirst] = [this.#senders.get(edge), !this.#heard.has(edge)];
    const { seq } = heard;
    // A message that the broker sends again has the same number.
    const step = seq === undefined || before?.seq === undefined ? undefined : (seq - before.seq + 256) % 256;
    const isUnsure = isFirst && (isBirth || step === undefined || step === 0);
    const skips = !isBirth && step !== undefined && step > 1;
    const lacks = before !== undefined && before.diedAt === undefined && (isUnsure || skips);
    if (before && lacks) {
      const reason = skips ? "its sequence numbers show that messages are missing" : "this node was not connected";
      this.#lose(edge, before, heard.at, reason);
      // A birth may be among them.
      before.bdSeq = undefined;
    }
    this.alive(edge, heard);
    this.#heard.add(edge);
    if (isFirst) this.#change(edge);
    return lacks;
  }

  alive(name: string, heard: Pick<Sender, "table" | "at" | "heardAt" | "seq">): void {
    const before = this.#senders.get(name);
    if (!before && this.#senders.size >= mostSenders) throw new Misfit(`there are over ${mostSenders} senders`);
    if (before?.diedAt !== undefined) {
      this.#lose(name, { ...before, at: clockOf(before, before.diedAt) }, heard.at, "it was offline");
      this.#change(name);
    }
    this.#senders.set(name, Object.assign(before ?? {}, heard, { diedAt: undefined }));
  }

  birth(name: string, born: Born, bdSeq?: string): void {
    this.#forget(name);
    if (this.#bornBytes + weightOf(born) > mostBornBytes) throw new Misfit("the births have too many metrics in all");
    this.#bornBytes += weightOf(born);
    Object.assign(this.#senders.get(name) as Sender, { born, bdSeq });
  }

  death(name: string, table: string, now: number, bdSeq?: string): void {
    if (!this.#senders.has(name)) this.alive(name, { table, at: now, heardAt: now });
    const sender = this.#senders.get(name) as Sender;
    // The broker may publish an old connection's will after the next birth.
    const isOld = bdSeq !== undefined && sender.bdSeq !== undefined && bdSeq !== sender.bdSeq;
    if (isOld || sender.diedAt !== undefined) return;
    this.#lose(name, sender, clockOf(sender, now), "it went offline");
    Object.assign(sender, { diedAt: now, seq: undefined });
    this.#forget(name);
  }

  holds(isConnected: boolean): Hold[] {
    const now = this.node.system.clock.now();
    const holds = new Map<string, Hold & { since: number }>();
    for (const [name, { table, at, heardAt, diedAt }] of this.#senders) {
      const gap = this.#gaps.get(name)?.from;
      const isAway = (diedAt !== undefined || (!isConnected && isEdge(name))) && now - (diedAt ?? heardAt) < mourningMs;
      const since = Math.min(gap ?? Infinity, isAway ? Math.min(at, heardAt) : Infinity);
      if (since < (holds.get(table)?.since ?? Infinity))
        holds.set(table, { reason: "offline", name: name.slice(0, 128), tables: [table], since });
    }
    return [...holds.values()];
  }

  /** Commits the gaps together with what has changed. */
  save(withSequences = false): Promise<void> {
    return this.#saving.run(async () => {
      const [names, gaps] = [[...this.#changed], new Map(this.#gaps)];
      if (names.length + gaps.size === 0) return;
      const rows = names.map((name) => {
        const sender = this.#senders.get(name);
        return {
          session: this.session,
          name,
          state: JSON.stringify(withSequences ? sender : { ...sender, seq: undefined }),
        };
      });
      this.#changed.clear();
      this.isPressing = false;
      try {
        await this.node.commit({
          files: [],
          gaps: [...gaps.values()],
          async alongside(state) {
            for (const row of rows) {
              await state
                .withTables<IngestTables>()
                .insertInto("sparkplug_senders")
                .values(row)
                .onConflict((conflict) => conflict.columns(["session", "name"]).doUpdateSet({ state: row.state }))
                .execute();
            }
          },
        });
      } catch (error) {
        for (const name of names) this.#change(name);
        throw error;
      }
      for (const [name, gap] of gaps) if (this.#gaps.get(name) === gap) this.#gaps.delete(name);
    });
  }

  /** The connection has ended. `unstoredSince` is the arrival of the first message that was read and not stored. */
  leave(unstoredSince?: number): Promise<void> {
    for (const name of this.#heard) {
      const sender = this.#senders.get(name) as Sender;
      if (unstoredSince !== undefined && sender.heardAt >= unstoredSince)
        this.#lose(
          name,
          { ...sender, at: clockOf(sender, unstoredSince) },
          sender.at,
          "there was no room to store its messages",
        );
      this.#change(name);
    }
    this.#heard.clear();
    return this.save(true);
  }

  #change(name: string): void {
    this.#changed.add(name);
    this.isPressing = true;
  }

  /** Aliases last from a birth to the next birth or death, and an edge node's ends those of its devices too. */
  #forget(name: string): void {
    const devices = isEdge(name) ? [...this.#senders.keys()].filter((other) => other.startsWith(`${name}/`)) : [];
    for (const one of [name, ...devices]) {
      const sender = this.#senders.get(one) as Sender;
      this.#bornBytes -= weightOf(sender.born);
      sender.born = undefined;
      this.#change(one);
    }
  }

  /** Losses that come before the next save are told as one. */
  #lose(name: string, { table, at }: Sender, until: number, reason: string): void {
    const open = this.#gaps.get(name);
    const times = [at, until, open?.from ?? at, open?.until ?? at];
    const span = { from: Math.min(...times), until: Math.max(...times) };
    this.#gaps.set(name, { source: `Sparkplug ${name.slice(0, 200)}`, tables: [table], ...span, reason });
  }
}

const isEdge = (name: string): boolean => name.split("/").length === 2;
