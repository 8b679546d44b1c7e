import {
  fileHeaders,
  fileMac,
  fileReply,
  fileRoute,
  reconcileMac,
  reconcileReply,
  reconcileRoute,
} from "../../../protocol/arc.js";
import { arcPathProblem } from "../../../protocol/names.js";
import { rangesOf } from "../../../protocol/ranges.js";
import { headersOf, toHeader } from "../../../protocol/request.js";
import type { Delivery } from "../delivery.js";
import type { Part } from "../files.js";
import { requestRoomBytes } from "../link/budget.js";
import type { Channel, Reply } from "../link/channel.js";
import type { OutboxRow } from "../schema.js";
import type { Pass, Sender, Totals } from "./sender.js";

const filesAtOnce = 2;
/** Arc keeps nothing of a request that takes over 30 s, and hashes all that it has staged again for each. */
const slice = { seconds: 8, firstBytes: 64 << 10, mostBytes: 32 << 20 };
const slowestRate = 1000;

/** Delivers to an Arc hub. It gives no signed receipt, so its plain answer is all that `synced` then stands on. */
export class ArcSender implements Sender {
  readonly totals: Totals = { contacts: 0, advances: 0, sent: 0, bytes_sent: 0 };
  #pageSize = 1000;

  constructor(private readonly delivery: Delivery) {}

  async probe(channel: Channel, signal: AbortSignal): Promise<void> {
    await this.#reconcile(channel, signal, []);
  }

  async pass(pass: Pass): Promise<void> {
    const { outbox, node } = this.delivery;
    const { link, gauge } = pass.channel;
    const start = { at: node.system.clock.elapsed(), ...this.totals };
    try {
      while (!link.hold()) {
        const page = await outbox.next(
          Math.min(this.#pageSize, Math.ceil(link.bytesLeftFor(link.lowest) / 2048)),
          link.lowest,
        );
        if (page.length === 0) break;
        await pass.checkRoute();
        const missing = await this.#reconcile(pass.channel, pass.signal, await this.#sendable(page));
        await this.#uploadAll(pass, missing);
      }
    } finally {
      await outbox.unclaim();
    }
    if (pass.heartbeat && this.totals.contacts === start.contacts) await this.probe(pass.channel, pass.signal);
    await gauge.delivered(this.totals.bytes_sent - start.bytes_sent, node.system.clock.elapsed() - start.at);
  }

  /** One row for each path, since Arc refuses a page that repeats one. */
  async #sendable(page: OutboxRow[]): Promise<OutboxRow[]> {
    const { outbox, node } = this.delivery;
    const byPath = new Map<string, OutboxRow>();
    for (const row of page) {
      const problem = arcPathProblem(row.path);
      if (problem) await outbox.fail(node.db, row.seq, `An Arc hub does not take it: its path ${problem}.`);
      else if (!byPath.has(row.path)) byPath.set(row.path, row);
    }
    return [...byPath.values()];
  }

  /** Settles what the hub already has, and returns the rest. */
  async #reconcile(channel: Channel, signal: AbortSignal, rows: OutboxRow[]): Promise<OutboxRow[]> {
    const { identity, outbox, node } = this.delivery;
    const body = Buffer.from(
      JSON.stringify({ entries: rows.map(({ path, sha256, size }) => ({ path, sha256, size })) }),
    );
    const stamp = channel.stamp();
    const headers = {
      ...headersOf(stamp, reconcileMac(identity.secret, stamp, body)),
      "content-type": "application/json",
    };
    const reply = await this.#post(channel, signal, reconcileRoute, headers, [body], body.length);
    if (reply.status === 413 && rows.length > 1) {
      const most = Number(Object(reply.json).max_entries);
      this.#pageSize = most >= 1 && most < rows.length ? Math.floor(most) : Math.ceil(rows.length / 2);
      return [];
    }
    const answer = reply.status === 200 ? reconcileReply.safeParse(reply.json).data : undefined;
    if (!answer) throw channel.refusal(reply);
    const [missing, present] = [new Set(answer.missing), new Set(answer.present)];
    const conflicts = new Map(answer.conflicts.map(({ Path, TheirSHA256 }) => [Path, TheirSHA256]));
    if (rows.some(({ path }) => !missing.has(path) && !present.has(path) && !conflicts.has(path))) {
      throw channel.notTheHub("its answer leaves out files that were asked about");
    }
    this.totals.contacts++;
    await node.db.transaction().execute(async (trx) => {
      for (const { seq, path } of rows) {
        const theirs = conflicts.get(path);
        if (theirs !== undefined) await outbox.conflict(trx, seq, theirs);
      }
      await outbox.markSynced(trx, rangesOf(rows.filter(({ path }) => present.has(path)).map(({ seq }) => seq)));
    });
    return rows.filter(({ path }) => missing.has(path));
  }

  async #uploadAll(pass: Pass, queue: OutboxRow[]): Promise<void> {
    const work = async (): Promise<void> => {
      try {
        for (let row = queue.shift(); row; row = queue.shift()) if (!(await this.#upload(pass, row))) break;
      } finally {
        queue.length = 0;
      }
    };
    const workers = Array.from({ length: pass.channel.link.isMetered ? 1 : filesAtOnce }, work);
    await Promise.allSettled(workers);
    await Promise.all(workers);
  }

  /** False when it had to stop for the link's policy or for something more urgent. */
  async #upload({ channel, signal, checkRoute }: Pass, row: OutboxRow): Promise<boolean> {
    const { outbox, files, node } = this.delivery;
    const { link, gauge } = channel;
    await outbox.claim([[row.seq, row.seq]]);
    // An empty slice at the end asks how much the hub has. One at the start would erase it.
    let offset = row.bytes_sent !== null && row.size > slice.firstBytes ? row.size : 0;
    for (let setbacks = 0; setbacks < 3; ) {
      if (link.hold(row.priority) || (await outbox.next(1, row.priority - 1)).length > 0) {
        await outbox.unclaim([row.seq]);
        return false;
      }
      await checkRoute();
      const bySpeed = Math.min(slice.mostBytes, gauge.rate ? gauge.rate * slice.seconds : slice.firstBytes);
      const byBudget = (link.bytesLeftFor(row.priority) - requestRoomBytes) * 0.9;
      const length = Math.floor(Math.min(row.size - offset, bySpeed, byBudget, gauge.maxRequestBytes));
      const reply = await this.#sendSlice(channel, signal, { row, offset, length });
      if (!reply) return true;
      const answer = fileReply.safeParse(reply.json).data;
      const accepted = answer?.bytes_accepted;
      if (
        reply.status === 200 &&
        /^(committed|already_present)$/.test(answer?.outcome ?? "") &&
        accepted === row.size
      ) {
        await outbox.markSynced(node.db, [[row.seq, row.seq]]);
        this.totals.advances++;
        if (answer?.outcome === "committed") this.totals.sent++;
      } else if (reply.status === 206 && accepted !== undefined && accepted < row.size) {
        if (accepted > offset) this.totals.advances++;
        else if (length > 0) setbacks++;
        offset = accepted;
        await outbox.noteProgress(row.seq, accepted);
        continue;
      } else if (reply.status === 409 && answer?.reason === "resume_unsupported") {
        await this.#sendWhole(channel, signal, row);
      } else if (reply.status === 409 && answer?.their_sha256)
        await outbox.conflict(node.db, row.seq, answer.their_sha256);
      else if (reply.status === 422 && answer) {
        if (await files.recheck(row)) await outbox.retry(row.seq, "The hub found other bytes than its SHA-256 names.");
      } else if ((reply.status === 400 || reply.status === 413) && answer?.error) {
        await outbox.fail(node.db, row.seq, `The hub refused it: ${answer.error}`);
      } else if (reply.status === 413 && (await gauge.refusedAsTooLarge(length))) continue;
      else throw channel.refusal(reply);
      return true;
    }
    await this.#sendWhole(channel, signal, row);
    return true;
  }

  /** For a hub on object storage, which keeps no part of a file. */
  async #sendWhole(channel: Channel, signal: AbortSignal, row: OutboxRow): Promise<void> {
    const { outbox, node } = this.delivery;
    if (row.size > channel.link.bytesLeftFor(row.priority)) {
      return outbox.fail(node.db, row.seq, "The hub cannot resume, and the file is larger than the link's budget.");
    }
    const reply = await this.#sendSlice(channel, signal, { row, offset: 0, length: row.size });
    if (!reply) return;
    const answer = fileReply.safeParse(reply.json).data;
    if (reply.status === 200 && answer?.bytes_accepted === row.size) {
      await outbox.markSynced(node.db, [[row.seq, row.seq]]);
      this.totals.sent++;
      this.totals.advances++;
    } else if (answer && [206, 400, 409, 413, 422].includes(reply.status)) {
      await outbox.retry(row.seq, `The hub cannot resume, and answered ${reply.status} to the whole file.`);
    } else throw channel.refusal(reply);
  }

  /** Nothing if the file has turned out not to be sendable. */
  async #sendSlice(channel: Channel, signal: AbortSignal, part: Part): Promise<Reply | undefined> {
    const { identity, files } = this.delivery;
    const { row, offset, length } = part;
    const body = await files.open(part);
    if (!body) return undefined;
    const stamp = channel.stamp();
    const headers = {
      ...headersOf(stamp, fileMac(identity.secret, stamp, row.path, row.sha256)),
      [fileHeaders.path]: toHeader(row.path),
      [fileHeaders.sha256]: row.sha256,
      [fileHeaders.size]: String(row.size),
      ...(offset > 0 && { [fileHeaders.offset]: String(offset) }),
      "content-type": "application/octet-stream",
    };
    const reply = await this.#post(channel, signal, fileRoute, headers, body, length);
    this.totals.bytes_sent += length;
    channel.link.meter.charge(length, [{ path: row.path, weight: 1 }]);
    return reply;
  }

  async #post(
    channel: Channel,
    signal: AbortSignal,
    route: string,
    headers: Record<string, string>,
    body: Iterable<Buffer> | AsyncIterable<Buffer>,
    length: number,
  ): Promise<Reply> {
    const { clock } = this.delivery.node.system;
    const start = clock.elapsed();
    // Arc cannot be asked how an upload is doing, so a silence is borne for as long as a slow link could explain it.
    const patienceMs = (length / Math.max(slowestRate, (channel.gauge.rate ?? 0) / 4)) * 1000;
    const isAlive = async (): Promise<boolean> => clock.elapsed() - start < patienceMs;
    try {
      const reply = await channel.post({
        route,
        headers: { ...headers, "content-length": String(length) },
        body,
        signal,
        isAlive,
      });
      if (reply.status < 300) channel.gauge.carried(length, clock.elapsed() - start);
      return reply;
    } catch (error) {
      if (route === fileRoute && length > 0) channel.gauge.madeNoProgress(length);
      throw error;
    }
  }
}
