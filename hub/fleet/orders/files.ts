// The files that go with orders. They are in the state, so that replicas share them and a backup has them.
import { createHash } from "node:crypto";
import { Fault } from "../../../protocol/fault.js";
import { type OrderFile, orderLimits } from "../../../protocol/orders.js";
import { tooLarge } from "../../../src/platform/http/body.js";
import type { IdentityNode } from "../../identity/node.js";
import { type DeployDb, deployDb } from "./schema.js";

export type KeptFile = Omit<OrderFile, "name">;

const chunkBytes = 32 << 10;
const chunksAtOnce = 32;
/** A file comes before its order does. */
const graceMs = 86_400_000;

async function drop(db: DeployDb, id: string): Promise<void> {
  await db.updateTable("order_files").set({ sha256: null }).where("id", "=", id).execute();
  await db.deleteFrom("order_file_chunks").where("file_id", "=", id).execute();
  await db.deleteFrom("order_files").where("id", "=", id).execute();
}

async function store(
  node: IdentityNode,
  file_id: string,
  chunks: Iterable<Buffer> | AsyncIterable<Buffer>,
): Promise<KeptFile> {
  const hash = createHash("sha256");
  let [waiting, size, stored] = [[] as Buffer[], 0, 0];
  async function flush(): Promise<void> {
    const all = Buffer.concat(waiting);
    await node.storage.admit(all.length);
    for (let first = 0; first < all.length; first += chunkBytes * chunksAtOnce) {
      const rows = [];
      for (let at = first; at < Math.min(all.length, first + chunkBytes * chunksAtOnce); at += chunkBytes) {
        rows.push({ file_id, at: stored + at, bytes: all.subarray(at, at + chunkBytes) });
      }
      await deployDb(node.db).insertInto("order_file_chunks").values(rows).execute();
    }
    [waiting, stored] = [[], size];
  }
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > orderLimits.fileBytes) throw tooLarge(orderLimits.fileBytes);
    hash.update(chunk);
    waiting.push(Buffer.from(chunk));
    if (size - stored >= chunkBytes * chunksAtOnce) await flush();
  }
  await flush();
  return { sha256: hash.digest("hex"), size };
}

/** Keeps a file for as long as an order needs it, or until it is unpinned. */
export async function keepFile(
  node: IdentityNode,
  chunks: Iterable<Buffer> | AsyncIterable<Buffer>,
): Promise<KeptFile> {
  const db = deployDb(node.db);
  const { clock, random } = node.system;
  const id = random(8).toString("hex");
  await db.insertInto("order_files").values({ id, size: 0, kept_at: clock.now(), pinned: 0 }).execute();
  try {
    const file = await store(node, id, chunks);
    const touching = db.updateTable("order_files").set({ kept_at: clock.now() }).where("sha256", "=", file.sha256);
    if ((await touching.executeTakeFirst()).numUpdatedRows > 0) await drop(db, id);
    else await db.updateTable("order_files").set(file).where("id", "=", id).execute();
    return file;
  } catch (error) {
    await drop(db, id);
    throw error;
  }
}

export async function pinFile(node: IdentityNode, sha256: string, isPinned = true): Promise<void> {
  const pinned = Number(isPinned);
  await deployDb(node.db).updateTable("order_files").set({ pinned }).where("sha256", "=", sha256).execute();
}

/** Throws unless the hub has each of these. */
export async function requireKept(node: IdentityNode, files: OrderFile[]): Promise<void> {
  for (const { name, sha256, size } of files) {
    const kept = deployDb(node.db).selectFrom("order_files").select("id").where("sha256", "=", sha256);
    if (await kept.where("size", "=", size).executeTakeFirst()) continue;
    throw new Fault("not_found", "unknown_file", `The hub does not have this version of ${name}.`, "Send it again.");
  }
}

/** A kept file's bytes from `offset` on. There are none if it is not kept. */
export async function* readKept(node: IdentityNode, sha256: string, offset = 0): AsyncGenerator<Buffer> {
  const db = deployDb(node.db);
  const file = await db.selectFrom("order_files").selectAll().where("sha256", "=", sha256).executeTakeFirst();
  for (let next = offset; file && next < file.size; ) {
    const chunks = db.selectFrom("order_file_chunks").select(["at", "bytes"]).where("file_id", "=", file.id);
    const rows = await chunks
      .where("at", ">", next - chunkBytes)
      .orderBy("at")
      .limit(8)
      .execute();
    const before = next;
    for (const { at, bytes } of rows.filter(({ at, bytes }) => at + bytes.length > before)) {
      yield bytes.subarray(next - at);
      next = at + bytes.length;
    }
    if (next === before) return;
  }
}

/** Deletes the files that are old enough, and neither pinned nor `needed`. */
export async function sweepFiles(node: IdentityNode, needed: () => Promise<Set<string>>): Promise<void> {
  const db = deployDb(node.db);
  const old = db.selectFrom("order_files").select(["id", "sha256"]).where("pinned", "=", 0);
  const files = await old.where("kept_at", "<", node.system.clock.now() - graceMs).execute();
  const kept = files.length > 0 ? await needed() : new Set();
  for (const { id, sha256 } of files) if (!kept.has(sha256)) await drop(db, id);
}
