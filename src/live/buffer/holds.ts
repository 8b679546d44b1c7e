import fs from "node:fs";
import path from "node:path";
import type { Hold } from "../../../protocol/declaration.js";
import { isAbsent } from "../../platform/system/disk.js";
import type { IngestDb } from "../schema.js";
import { bufferFolder, segmentsIn, segmentTime } from "./folder.js";
import { readSegment, type Segment } from "./segment.js";

/** A larger segment is about to be flushed, and is not read: it counts as holding rows of any table. */
const mostReadBytes = 2 << 20;

interface Contents extends Segment {
  since: number;
  /** Rows by table. Unset if it was not read. */
  rows?: Map<string, number>;
}

/** Says which tables have acknowledged rows in the log. It goes by the files, so it needs no open buffer. */
export class BufferHolds {
  #known = new Map<string, Contents>();

  constructor(
    private readonly dir: string,
    private readonly db: IngestDb,
  ) {}

  async list(): Promise<Hold[]> {
    const segments = segmentsIn(this.dir).flatMap((segment) => this.#contentsOf(segment) ?? []);
    this.#known = new Map(segments.map((segment) => [segment.name, segment]));
    if (segments.length === 0) return [];
    const flushed = new Set(
      (await this.db.selectFrom("ingest_flushed").selectAll().execute()).map(({ segment }) => segment),
    );
    const holds: Hold[] = [];
    const byTable = new Map<string, { since: number; rows: number }>();
    for (const { since, rows } of segments.filter(({ name }) => !flushed.has(name))) {
      if (!rows) holds.push({ reason: "buffered", since });
      for (const [table, count] of rows ?? []) {
        const before = byTable.get(table) ?? { since, rows: 0 };
        byTable.set(table, { since: Math.min(before.since, since), rows: before.rows + count });
      }
    }
    const bySince = new Map<number, Required<Pick<Hold, "reason" | "tables" | "since" | "rows">>>();
    for (const [table, { since, rows }] of byTable) {
      const { tables = [], rows: before = 0 } = bySince.get(since) ?? {};
      bySince.set(since, { reason: "buffered", tables: [...tables, table], since, rows: before + rows });
    }
    return [...holds, ...bySince.values()];
  }

  /** Unset if it has just been flushed. */
  #contentsOf({ name, size }: Segment): Contents | undefined {
    const known = this.#known.get(name);
    if (known?.size === size) return known;
    const file = path.join(bufferFolder(this.dir), name);
    // Its name has only the second in which it was begun.
    const second = segmentTime(name);
    try {
      const born = Math.floor(fs.statSync(file).birthtimeMs);
      const since = born > second && born < second + 1000 ? born : second;
      if (size > mostReadBytes) return { name, size, since };
      const rows = new Map<string, number>();
      for (const { tables } of readSegment(name, fs.readFileSync(file)).entries) {
        for (const { table, count } of tables) rows.set(table, (rows.get(table) ?? 0) + count);
      }
      return { name, size, since, rows };
    } catch (error) {
      return isAbsent(error) ? undefined : { name, size, since: second };
    }
  }
}
