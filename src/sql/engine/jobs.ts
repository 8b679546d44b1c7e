import { findDamaged, type Inspection, inspect, inspectFully } from "../files/inspect.js";
import { countMatches, type Matches, type RowRule } from "../files/matching.js";
import type { View } from "../files/views.js";
import { type MergeJob, type MergeResult, writeMerged } from "../merge/write-merged.js";
import type { Encoding, Style } from "../results/formats.js";
import type { Reference, SavedView } from "../statement/analyze.js";
import { keyedBy } from "../statement/origins.js";
import { type RowCondition, readCondition } from "../statement/row-condition.js";
import { parse } from "../statement/tree.js";
import type { Database } from "./database.js";
import { type Piece, Session, type Statement } from "./session.js";

/** What the daemon can ask of a SQL process. A query is `analyze`, `execute`, any number of `more`, then `finish`. */
export class Jobs {
  #session?: Session;

  constructor(private readonly database: Database) {}

  inspect(files: string[]): Promise<Inspection[]> {
    return this.database.use((connection) => inspect(connection, files));
  }

  inspectFully(file: string, sha256: string, isNew: boolean): Promise<Inspection> {
    return this.database.use((connection) => inspectFully(connection, file, sha256, isNew));
  }

  findDamaged(files: string[], most: number): Promise<string[]> {
    return this.database.use((connection) => findDamaged(connection, files, most));
  }

  merge(job: MergeJob): Promise<MergeResult> {
    return this.database.use((connection) => writeMerged(connection, job));
  }

  readCondition(text: string, columns: string[], now: number): Promise<RowCondition> {
    return this.database.use((connection) => readCondition(connection, text, columns, now));
  }

  countMatches(rule: RowRule, files: MergeJob["files"]): Promise<Matches> {
    return this.database.use((connection) => countMatches(connection, rule, files));
  }

  /** As `keyedBy`, outside a query. Unset unless the statement has all the columns so. */
  async followColumns(sql: string, table: string, columns: string[]): Promise<string[] | undefined> {
    const tree = await this.database.use((connection) => parse(connection, sql));
    const outputs = columns.flatMap((column) => keyedBy(tree, table, column) ?? []);
    return outputs.length === columns.length ? outputs : undefined;
  }

  /** For the hub's own queries over files, which need no guard. */
  firstRow(sql: string): Promise<unknown[]> {
    return this.database.use(async (connection) => (await connection.runAndReadAll(sql)).getRowsJson()[0] ?? []);
  }

  async analyze(statement: Statement, scope: string): Promise<Reference[]> {
    this.#session = new Session(await this.database.connect(scope), statement, this.database.limits.scratch);
    return this.#session.analyze();
  }

  withViews(saved: SavedView[]): Promise<Reference[]> {
    return (this.#session as Session).withViews(saved);
  }

  /** Within a query, so that it opens no other instance than the query's. */
  async keyedBy(sql: string, table: string, column: string): Promise<string | undefined> {
    return keyedBy(await parse((this.#session as Session).connection, sql), table, column);
  }

  execute(views: View[], format: Encoding, style: Style): Promise<Piece> {
    return (this.#session as Session).execute(views, format, style);
  }

  more(): Promise<Piece> {
    return (this.#session as Session).more();
  }

  async finish(): Promise<void> {
    await this.#session?.close();
    this.#session = undefined;
  }
}
