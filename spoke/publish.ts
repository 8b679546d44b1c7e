import fs from "node:fs";
import path from "node:path";
import { Fault, messageOf } from "../protocol/fault.js";
import { pathProblem, priorities, tableOf } from "../protocol/names.js";
import type { Delivery } from "../src/delivery/delivery.js";
import { fingerprintOf } from "../src/delivery/files.js";
import type { NewArtifact } from "../src/delivery/outbox.js";
import type { DeliveryTables } from "../src/delivery/schema.js";
import { dataFolder, workFolder } from "../src/platform/folders.js";
import type { Job } from "../src/platform/items.js";
import type { Module, Node, Output, OutputFile } from "../src/platform/module.js";
import type { Service } from "../src/platform/service.js";
import { inChunks, withoutSync } from "../src/platform/state/state.js";
import { bytesOf } from "../src/platform/storage/storage.js";
import { Wakeup } from "../src/platform/system/clock.js";
import { syncFoldersOf } from "../src/platform/system/disk.js";
import { fileProblem } from "../src/platform/system/hash-file.js";
import type { SpokeTables } from "./schema.js";

type Move = SpokeTables["unpublished"];

const moving: Job = {
  does: "move new files into",
  limitMs: 600_000,
  retryMs: [5000, 300_000],
  remedy: "Make it a folder that this user can write. The files are safe in work/ meanwhile, and are not delivered.",
};

/**
 * Commits the spoke's own files. They become durable out of sight, one transaction declares them, and only then do
 * they move into `data/`: a crash before it leaves nothing, and after it the move is finished at the next start.
 * A folder that cannot take its files is set aside, and they wait: declared, but not delivered.
 */
export class Publisher {
  readonly #folder: string;
  readonly #wakeup: Wakeup;

  constructor(private readonly delivery: Delivery) {
    this.#folder = path.join(workFolder(delivery.node.dir), "committing");
    this.#wakeup = new Wakeup(delivery.node.system.clock);
  }

  /** Finishes what a crash interrupted. */
  async recover(): Promise<void> {
    const {
      system: { disk },
      log,
    } = this.delivery.node;
    await this.#moveIntoData(true).catch((err: unknown) =>
      log.error({ err }, "cannot move committed files into data/"),
    );
    disk.makeFolder(this.#folder);
    await disk.sync(path.dirname(this.#folder));
    const waiting = new Set((await this.#unpublished()).map(({ file }) => path.basename(file)));
    for (const name of fs.readdirSync(this.#folder)) {
      if (!waiting.has(name)) await disk.remove(path.join(this.#folder, name));
    }
  }

  /** Tries the moves that wait: at once for `sync` and `export`, and with backoff in the daemon. */
  service(): Service {
    const { node, files } = this.delivery;
    const retry = (isAsked: boolean): Promise<void> => files.publishing.run(() => this.#moveIntoData(isAsked));
    const loop = { job: "move new files into data/", everyMs: 60_000, wakeup: this.#wakeup };
    return {
      flush: () => retry(true),
      run: (signal) =>
        node.loops.repeat(loop, signal, async () => {
          await retry(false);
          return node.loops.items.waitMs(moving);
        }),
    };
  }

  async commit(output: Output): Promise<void> {
    const { storage } = this.delivery.node;
    if (output.files.length > 0 && !output.admitted) await storage.admit(bytesOf(output.files), "written");
    await this.#commit(output);
    if (output.files.length > 0) await storage.tidy();
  }

  #commit({ files: given, run, gaps = [], alongside, admitted }: Output): Promise<void> {
    const { node, outbox, ledger } = this.delivery;
    const { disk, clock, random } = node.system;
    return this.delivery.files.publishing.run(async () => {
      const files: OutputFile[] = [];
      // After a loss of state, a buffer's last segment may be flushed a second time. Discovery finds the first.
      for (const one of given) {
        const there = this.delivery.files.fileOf(one.path);
        if (!fs.existsSync(there) || (await fileProblem(there, one.sha256))) files.push(one);
      }
      const moves = files.map(({ file, path: to }) => ({
        from: file,
        to,
        via: path.join(this.#folder, random(12).toString("hex")),
      }));
      const artifacts = files.map(
        ({ path, sha256, size, rows, time, priority }): NewArtifact => ({
          ...{ path, sha256, size, rows, time, run: run?.id, created_at: clock.now(), generated: 1, fingerprint: "" },
          own_priority: priority && priorities.indexOf(priority),
        }),
      );
      try {
        for (const { from, to, via } of moves) {
          await this.#refuseTaken(to);
          // A run can fail and be repeated. Acknowledged writes of other tables must not wait for this one.
          if (!admitted) disk.makeFolder(path.dirname(this.delivery.files.fileOf(to)));
          await disk.sync(from);
          await disk.rename(from, via);
        }
        if (moves.length > 0) await disk.sync(this.#folder);
        await node.db.transaction().execute(async (trx) => {
          await alongside?.(trx);
          await outbox.add(trx, artifacts);
          await ledger.append(
            trx,
            gaps.map((gap) => ({ kind: "source_gap", at: clock.now(), ...gap })),
          );
          if (run) await ledger.append(trx, [{ kind: "run", at: clock.now(), run }]);
          const rows = moves.map(({ to, via }) => ({ path: to, file: path.relative(node.dir, via) }));
          for (const some of inChunks(rows))
            await trx.withTables<SpokeTables>().insertInto("unpublished").values(some).execute();
        });
      } catch (error) {
        for (const { via } of moves) await disk.remove(via);
        throw error;
      }
      // The commit stands whatever happens now, so a caller must not be told to do it again.
      await this.#moveIntoData(false).catch((err: unknown) =>
        node.log.error({ err }, "cannot move committed files into data/"),
      );
      outbox.announce(artifacts);
    });
  }

  async #refuseTaken(artifactPath: string): Promise<void> {
    const { files, outbox, node } = this.delivery;
    const problem = pathProblem(artifactPath);
    if (problem) throw new Fault("usage", "bad_path", `The path ${artifactPath} ${problem}.`, "Give it another path.");
    const file = files.fileOf(artifactPath);
    if (fs.existsSync(file) || (await outbox.onPaths(node.db, [artifactPath])).length > 0) {
      throw new Fault("conflict", "path_taken", `The artifact ${artifactPath} exists.`, "Give it another path.");
    }
  }

  #unpublished(): Promise<Move[]> {
    return this.delivery.node.db.withTables<SpokeTables>().selectFrom("unpublished").selectAll().execute();
  }

  async #moveIntoData(isAsked: boolean): Promise<void> {
    const { node, outbox } = this.delivery;
    const byTable = new Map<string, Move[]>();
    for (const move of await this.#unpublished()) {
      const folder = path.dirname(move.path).split("/", 2).join("/");
      if (!byTable.has(folder)) byTable.set(folder, []);
      byTable.get(folder)?.push(move);
    }
    const { items } = node.loops;
    const waited = items.list(moving).length;
    const round = items.round(moving, { isAsked });
    for (const [folder, moves] of byTable) {
      const item = { name: `${path.join("data", folder)}/`, table: tableOf(moves[0]?.path ?? "") ?? undefined };
      await round.attempt(item, async (signal) => {
        try {
          await this.#move(moves, signal);
        } catch (cause) {
          throw new Fault("unavailable", "move_failed", messageOf(cause), moving.remedy, { cause });
        }
      });
    }
    await round.end();
    if (items.list(moving).length > waited) this.#wakeup.wake();
    else if (items.list(moving).length < waited) outbox.events.emit("work");
  }

  async #move(moves: Move[], signal: AbortSignal): Promise<void> {
    const { node, files, outbox } = this.delivery;
    const { disk } = node.system;
    const folders = [...new Set(moves.map((move) => path.dirname(move.path)))];
    for (const folder of folders) disk.makeFolder(files.fileOf(folder));
    // Before the move, or a power cut could take a new folder with the only copy in it.
    await syncFoldersOf(disk, dataFolder(node.dir), folders);
    for (const move of moves) {
      signal.throwIfAborted();
      const from = path.join(node.dir, move.file);
      if (fs.existsSync(from)) await files.touch(move.path, (file) => disk.rename(from, file));
    }
    for (const folder of folders) await disk.sync(files.fileOf(folder));
    // If a power cut undoes this, the next start finds the files moved and notes that again.
    await withoutSync(node.db, async (state) => {
      const trx = state.withTables<SpokeTables & DeliveryTables>();
      for (const move of moves) {
        const stat = fs.statSync(files.fileOf(move.path), { throwIfNoEntry: false });
        const rows = await trx
          .updateTable("outbox")
          .set({ fingerprint: stat ? fingerprintOf(stat) : null })
          .where("path", "=", move.path)
          .returningAll()
          .execute();
        // Whoever tried to send it meanwhile found no file.
        await outbox.requeue(
          state,
          rows.filter((row) => row.state === "failed" && row.their_sha256 === null),
        );
        await trx.deleteFrom("unpublished").where("path", "=", move.path).execute();
      }
    });
  }
}

export const publishing: Module<Node & { publisher: Publisher }> = {
  name: "publishing",
  open: (node) => node.publisher.service(),
};
