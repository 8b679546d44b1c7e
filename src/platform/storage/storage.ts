import fs from "node:fs";
import path from "node:path";
import type { Logger } from "pino";
import { Fault } from "../../../protocol/fault.js";
import type { Loops } from "../loops.js";
import type { Metric, Service, Stock } from "../service.js";
import type { NodeSettings } from "../settings/node.js";
import { writeDurably } from "../system/disk.js";
import { Mutex } from "../system/mutex.js";
import type { System } from "../system/system.js";
import { formatBytes } from "../text/format.js";
import { Reserve } from "./reserve.js";

interface StoragePlace {
  dir: string;
  /** A hub's refusal is shown on its spokes, so it says whose room has run out. */
  role: string;
  system: System;
  log: Logger;
  loops: Loops;
  services: readonly Service[];
}

const tidyEveryMs = 10_000;

export const bytesOf = (files: { size: number }[]): number => files.reduce((sum, { size }) => sum + size, 0);

/** Keeps a node within `storage.quota` and `storage.min_free`. It refuses only new data, never sending or clean-up. */
export class Storage implements Service<NodeSettings> {
  readonly minFree: number;
  readonly #reserve: Reserve;
  readonly #mutex = new Mutex();
  /** The size of the last write, if it was refused. It has a file, since `status` may run in another process. */
  #refused: number;
  readonly #refusedFile: string;

  private constructor(
    private readonly place: StoragePlace,
    private settings: NodeSettings["storage"],
  ) {
    const { dir, system } = place;
    const { total } = system.disk.space(dir);
    this.minFree = settings.min_free ?? Math.round(Math.min(100e6, total / 100));
    this.#reserve = new Reserve(dir, system.disk, this.minFree);
    this.#refusedFile = path.join(dir, "work", "refused");
    this.#refused = fs.existsSync(this.#refusedFile) ? Number(fs.readFileSync(this.#refusedFile, "utf8")) || 0 : 0;
  }

  /** Call it before opening the state, which on a full disk needs the reserve. */
  static async open(place: StoragePlace, settings: NodeSettings["storage"]): Promise<Storage> {
    const storage = new Storage(place, settings);
    await storage.#reserve.adjust();
    return storage;
  }

  /**
   * Makes room for new data, or throws a fault that is worth retrying. Bytes that are `written` already count against
   * the quota alone. A policy that drops does so afterwards, when the new data can be weighed against the old.
   * `overlooked` bytes of what is in use do not count against the quota this time.
   */
  async admit(bytes: number, state: "coming" | "written" = "coming", overlooked = 0): Promise<void> {
    const added = this.settings.when_full === "refuse" ? bytes : 0;
    const fault = await this.#makeRoom(added - overlooked, state === "coming" ? added : 0);
    await this.#noteRefused(fault ? Math.max(1, added) : 0);
    if (fault) throw fault;
  }

  configure({ storage }: NodeSettings): void {
    this.settings = storage;
  }

  /** Whether new data fits as things are. */
  async hasRoomFor(bytes: number): Promise<boolean> {
    return !(await this.#shortage(bytes, bytes)).fault;
  }

  /** Gets back within the limits, if that can be done. A failure is logged. */
  async tidy(): Promise<void> {
    await this.#makeRoom(0, 0).catch((err: unknown) => this.place.log.error({ err }, "cannot make room"));
  }

  run(signal: AbortSignal): Promise<void> {
    return this.place.loops.repeat({ job: "make room", everyMs: tidyEveryMs }, signal, () => this.#makeRoom(0, 0));
  }

  async vitals(): Promise<{ problems: string[] }> {
    const wanted = Math.min(this.#refused, this.settings.quota ?? Number.POSITIVE_INFINITY);
    const { fault, bytes } = await this.#shortage(wanted, wanted);
    return { problems: fault && bytes > ((await this.#stock.spare?.()) ?? 0) ? [fault.message] : [] };
  }

  async status(): Promise<{ fields: Record<string, unknown>; lines: string[] }> {
    const { quota, when_full } = this.settings;
    const [used, { free }] = [await this.#stock.used(), this.place.system.disk.space(this.place.dir)];
    const storage = { used_bytes: used, quota_bytes: quota, free_bytes: free, min_free_bytes: this.minFree, when_full };
    const lines =
      quota === undefined ? [] : [`storage  ${formatBytes(used)} of ${formatBytes(quota)}; when full: ${when_full}`];
    return { fields: { storage }, lines };
  }

  async metrics(): Promise<Metric[]> {
    const gauge = (name: string, help: string, value: number): Metric => ({
      name,
      help,
      type: "gauge",
      samples: [{ value }],
    });
    return [
      gauge("hubward_storage_used_bytes", "Bytes that count against storage.quota.", await this.#stock.used()),
      gauge(
        "hubward_storage_free_bytes",
        "Free bytes on the node's filesystem.",
        this.place.system.disk.space(this.place.dir).free,
      ),
    ];
  }

  get #stock(): Stock {
    return this.place.services.find(({ stock }) => stock)?.stock ?? { used: async () => 0 };
  }

  async #makeRoom(stored: number, written: number): Promise<Fault | undefined> {
    if (this.#reserve.isDue() || (await this.#shortage(stored, written)).fault) {
      return this.#mutex.run(async () => {
        await this.#reserve.adjust();
        const { bytes } = await this.#shortage(stored, written);
        // What can never fit is not worth deleting anything for.
        if (bytes > 0 && stored <= (this.settings.quota ?? stored)) await this.#stock.release?.(bytes);
        return (await this.#shortage(stored, written)).fault;
      });
    }
    return undefined;
  }

  /** How many bytes must go before `stored` more fit the quota and `written` more fit the disk. */
  async #shortage(stored: number, written: number): Promise<{ bytes: number; fault?: Fault }> {
    const { quota } = this.settings;
    const { free } = this.place.system.disk.space(this.place.dir);
    const used = quota === undefined ? 0 : await this.#stock.used();
    const overQuota = quota === undefined ? 0 : used + stored - quota;
    // A spent reserve is for the state, not for new data.
    const overDisk = this.minFree + this.#reserve.owed + written - free;
    const bytes = Math.max(0, overQuota, overDisk);
    if (bytes === 0) return { bytes };
    const options = { details: { retry_after: 10 } };
    if (overDisk > 0) {
      const message = `The ${this.place.role}'s disk is too full for new data: ${formatBytes(free)} is free, and storage.min_free keeps ${formatBytes(this.minFree)}.`;
      const remedy = `Free ${formatBytes(overDisk)} on the filesystem of ${this.place.dir}. No restart is needed.`;
      return { bytes, fault: new Fault("unavailable", "disk_full", message, remedy, options) };
    }
    const more = stored > 0 ? `, and ${formatBytes(stored)} more does not fit` : "";
    const message = `The ${this.place.role}'s quota is full: ${formatBytes(used)} of storage.quota's ${formatBytes(quota ?? 0)} is in use${more}.`;
    const remedy = "Let a spoke deliver or a hub expire what it has, or raise storage.quota.";
    return { bytes, fault: new Fault("unavailable", "quota_full", message, remedy, options) };
  }

  async #noteRefused(bytes: number): Promise<void> {
    const hasChanged = Math.sign(bytes) !== Math.sign(this.#refused);
    this.#refused = bytes;
    if (!hasChanged) return;
    const { disk } = this.place.system;
    this.place.log.warn(bytes > 0 ? "there is no room, so new data is refused" : "there is room for new data again");
    await (bytes > 0 ? writeDurably(disk, this.#refusedFile, String(bytes)) : disk.remove(this.#refusedFile)).catch(
      () => {},
    );
  }
}
