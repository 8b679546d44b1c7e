import fs from "node:fs";
import path from "node:path";
import { Fault } from "../protocol/fault.js";
import { pathProblem, priorities } from "../protocol/names.js";
import type { Delivery } from "../src/delivery/delivery.js";
import { fingerprintOf } from "../src/delivery/files.js";
import type { NewArtifact } from "../src/delivery/outbox.js";
import type { DeliveryTables } from "../src/delivery/schema.js";
import { dataFolder, workFolder } from "../src/platform/folders.js";
import type { Output, OutputFile } from "../src/platform/module.js";
import { inChunks } from "../src/platform/state/state.js";
import { bytesOf } from "../src/platform/storage/storage.js";
import { syncFoldersOf } from "../src/platform/system/disk.js";
import { fileProblem } from "../src/platform/system/hash-file.js";
import type { SpokeTables } from "./schema.js";

/**
 * Commits the spoke's own files. They become durable out of sight, one transaction declares them, and only then do
 * they move into `data/`: a crash before it leaves nothing, and after it the move is finished at the next start.
 */
export class Publisher {
  readonly #folder: string;

  constructor(private readonly delivery: Delivery) {
    this.#folder = path.join(workFolder(delivery.node.dir), "committing");
  }

  /** Finishes what a crash interrupted. */
  async recover(): Promise<void> {
    const { disk } = this.delivery.node.system;
    await this.#moveIntoData();
    disk.makeFolder(this.#folder);
    await disk.sync(path.dirname(this.#folder));
    for (const name of fs.readdirSync(this.#folder)) await disk.remove(path.join(this.#folder, name));
  }

  async commit(output: Output): Promise<void> {
    const { storage } = this.delivery.node;
    if (output.files.length > 0 && !output.admitted) await storage.admit(bytesOf(output.files), "written");
    await this.#commit(output);
    if (output.files.length > 0) await storage.tidy();
  }

  #commit({ files: given, run, alongside }: Output): Promise<void> {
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
        ({ path, sha256, size, rows, priority }): NewArtifact => ({
          ...{ path, sha256, size, rows, run: run?.id, created_at: clock.now(), generated: 1, fingerprint: "" },
          own_priority: priority && priorities.indexOf(priority),
        }),
      );
      try {
        for (const { from, to, via } of moves) {
          await this.#refuseTaken(to);
          await disk.sync(from);
          await disk.rename(from, via);
        }
        if (moves.length > 0) await disk.sync(this.#folder);
        await node.db.transaction().execute(async (trx) => {
          await alongside?.(trx);
          await outbox.add(trx, artifacts);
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
      await this.#moveIntoData().catch((err: unknown) =>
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
    // Anything that would stop the move should stop the commit instead.
    node.system.disk.makeFolder(path.dirname(file));
  }

  async #moveIntoData(): Promise<void> {
    const { node, files } = this.delivery;
    const rows = await node.db.withTables<SpokeTables>().selectFrom("unpublished").selectAll().execute();
    if (rows.length === 0) return;
    const { disk } = node.system;
    const folders = [...new Set(rows.map((row) => path.dirname(row.path)))];
    for (const folder of folders) disk.makeFolder(files.fileOf(folder));
    // Before the move, or a power cut could take a new folder with the only copy in it.
    await syncFoldersOf(disk, dataFolder(node.dir), folders);
    for (const row of rows) {
      const from = path.join(node.dir, row.file);
      if (fs.existsSync(from)) await files.touch(row.path, (file) => disk.rename(from, file));
    }
    for (const folder of folders) await disk.sync(files.fileOf(folder));
    await node.db.transaction().execute(async (state) => {
      const trx = state.withTables<SpokeTables & DeliveryTables>();
      for (const row of rows) {
        const stat = fs.statSync(files.fileOf(row.path), { throwIfNoEntry: false });
        await trx
          .updateTable("outbox")
          .set({ fingerprint: stat ? fingerprintOf(stat) : null })
          .where("path", "=", row.path)
          .execute();
      }
      await trx.deleteFrom("unpublished").execute();
    });
  }
}
