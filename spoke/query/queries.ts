import path from "node:path";
import { Fault } from "../../protocol/fault.js";
import { tableOf } from "../../protocol/names.js";
import type { WriteBuffer } from "../../src/live/buffer/buffer.js";
import { allowsDatabase, outOfScope } from "../../src/platform/auth/scope.js";
import { dataFolder, workFolder } from "../../src/platform/folders.js";
import { bearsOn } from "../../src/platform/holds.js";
import {
  type Answer,
  type Prepared,
  type Question,
  RunningQuery,
  type SqlEngine,
} from "../../src/sql/answer/running.js";
import { SqlPool, type SqlProcess } from "../../src/sql/engine/pool.js";
import { Slots } from "../../src/sql/engine/slots.js";
import type { View } from "../../src/sql/files/views.js";
import { fold } from "../../src/sql/quote.js";
import type { QuerySettings } from "../../src/sql/settings.js";
import { byName } from "../../src/sql/statement/references.js";
import type { SpokeNode } from "../node.js";
import { type TableFile, tableFiles } from "./files.js";
import { judge, type TableRead } from "./gaps.js";
import { Shapes } from "./shapes.js";
import { selectListing, selectTable } from "./tables.js";

const listing = "hubward.tables";

/** Runs queries as the hub does, over files that are found anew for each. */
export class SpokeQueries implements SqlEngine {
  readonly pool: SqlPool;
  readonly slots: Slots;
  readonly #shapes: Shapes;
  readonly #cleared: Promise<void>;

  constructor(
    readonly node: SpokeNode,
    readonly settings: QuerySettings,
    private readonly buffer: () => Promise<WriteBuffer>,
  ) {
    const { disk, clock } = node.system;
    const scratch = path.join(workFolder(node.dir), "sql");
    this.#cleared = disk.remove(scratch);
    const { memory, spill } = settings;
    this.pool = new SqlPool({ memory, spill, readable: [dataFolder(node.dir)], scratch }, disk.remove, false);
    this.slots = new Slots(settings.concurrency);
    this.#shapes = new Shapes(this.pool, clock);
  }

  async run(question: Question): Promise<Answer> {
    await this.#cleared;
    const running = new RunningQuery(this, question);
    const explain = async (fault: Fault): Promise<Fault> =>
      fault.details.while_reading
        ? new Fault(
            fault.kind,
            fault.code,
            fault.message,
            "A file may have been deleted just now. Ask again, or run `hubward verify`.",
          )
        : fault;
    return running.answer(explain, () => this.#prepare(running, question));
  }

  async #prepare(running: RunningQuery, question: Question): Promise<Prepared> {
    const { node } = this;
    const { sql, parameters, database, scope = {} } = question;
    const askedAt = Math.floor(node.system.clock.now());
    const child = await running.takeTurn();
    const named = byName(await child.call("analyze", { sql, parameters, database }, ""), database);
    const names = named.map(([use]) => `${use.database ?? database ?? "main"}.${use.name}`);
    const closed = names.find((name) => fold(name) !== listing && !allowsDatabase(scope, name.split(".")[0] ?? ""));
    if (closed) throw outOfScope(closed);
    const tables = names.map(fold);
    const files = await this.#gather(tables.includes(listing) ? undefined : tables, child, running.signal);
    const [views, reads]: [View[], TableRead[]] = [[], []];
    for (const [at, uses] of named.entries()) {
      const place = { database: uses[0].database ?? "main", name: uses[0].name };
      const own = files.filter(({ table }) => fold(table) === tables[at]);
      if (tables[at] === listing) views.push({ ...place, select: selectListing(files, node.id, scope) });
      else if (own.some(({ local }) => local)) {
        const shapesOf = (some: TableFile[]): ReturnType<Shapes["of"]> => this.#shapes.of(some, child, running.signal);
        const { read, ...view } = await selectTable(own, uses, { spoke: node.id, scope, shapesOf });
        views.push({ ...place, ...view });
        reads.push(read);
      } else {
        const remedy =
          "Name a table as database.table. `SHOW TABLES` lists them. The hub has what this spoke has deleted.";
        throw new Fault("usage", "unknown_table", `This spoke holds no table ${names[at]}.`, remedy);
      }
    }
    return { views, completeness: await judge(node, reads, askedAt, question.require) };
  }

  /** Buffered writes are copied and not flushed, since each new artifact costs a contact with the hub. */
  async #gather(tables: string[] | undefined, child: SqlProcess, signal: AbortSignal): Promise<TableFile[]> {
    const { node } = this;
    if (tables?.length === 0) return [];
    if (!node.url) await node.discovery.findAll(signal);
    for (const service of node.services) {
      const holds = (service.flush && (await service.holds?.(tables))) || [];
      // A live pipeline's frames are no rows until its steps have run.
      if (holds.some((hold) => hold.reason === "buffered" && hold.name && bearsOn(hold, tables)))
        await service.flush?.();
    }
    const folder = path.join(child.limits.scratch, "buffered");
    await node.system.disk.remove(folder);
    node.system.disk.makeFolder(folder);
    let files: TableFile[] = [];
    const copies = await (await this.buffer()).copyTo(folder, async () => {
      files = await tableFiles(node, tables);
    });
    return files.concat(
      copies.map(({ file, ...copy }) => ({ ...copy, table: tableOf(copy.path) ?? "", local: file, isOwn: true })),
    );
  }
}
