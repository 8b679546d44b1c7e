import { z } from "zod";
import { fingerprint } from "../../protocol/crypto.js";
import { Fault } from "../../protocol/fault.js";
import { absolutePath } from "../../src/delivery/drives/settings.js";
import type { DriveHandler } from "../../src/delivery/drives/watch.js";
import { type Report, withProgress } from "../../src/platform/http/progress.js";
import type { Module } from "../../src/platform/module.js";
import type { Service } from "../../src/platform/service.js";
import { size } from "../../src/platform/settings/units.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import { formatBytes, formatDuration, isoTime, plural } from "../../src/platform/text/format.js";
import type { SpokeNode } from "../node.js";
import { spokeSyncRoute } from "../routes.js";
import type { Courier } from "./courier.js";
import { courierSettings } from "./courier.js";
import type { ExportRequest, ExportResult } from "./export.js";
import { type BundleTables, createBundleTables } from "./schema.js";

const exportRequest = z.object({
  path: absolutePath,
  format: z.enum(["hubward", "arc"]).optional(),
  seal: z.boolean().optional(),
  limit: z.int().min(0).optional(),
  max_size: size.optional(),
});

const access = "admin";
const reviewEveryMs = 3_600_000;

/** One thing at a time is done with drives. Their code loads on first use, since an idle spoke has no memory to spare. */
class Drives {
  readonly #mutex = new Mutex();

  constructor(
    private readonly node: SpokeNode,
    private readonly settings: Courier["settings"],
  ) {}

  with<T>(work: (courier: Courier) => Promise<T>): Promise<T> {
    const { node, settings } = this;
    return this.#mutex.run(async () => {
      const { Bundles } = await import("./bundles.js");
      const { AllowedPaths } = await import("../../src/delivery/drives/allowed.js");
      const allowed = new AllowedPaths(node, settings.allowed_dirs);
      return work({ node, settings, allowed, bundles: new Bundles(node.delivery) });
    });
  }

  export(request: ExportRequest, report: Report | undefined, signal: AbortSignal): Promise<ExportResult> {
    return this.with(async (courier) => {
      const { Export } = await import("./export.js");
      const { ProgressCounter } = await import("../../src/delivery/drives/progress-counter.js");
      return new Export(courier, request, new ProgressCounter(report, signal)).run();
    });
  }

  unanswered(): Promise<Pick<BundleTables["bundles"], "id" | "created_at" | "artifacts" | "bytes">[]> {
    const rows = this.node.db.withTables<BundleTables>().selectFrom("bundles").where("state", "=", "exported");
    return rows.select(["id", "created_at", "artifacts", "bytes"]).orderBy("number").execute();
  }

  async review(): Promise<void> {
    if ((await this.unanswered()).length > 0)
      await this.with(({ bundles }) => bundles.review(this.settings.reoffer_after));
  }

  async watch(signal: AbortSignal): Promise<void> {
    const { node, settings } = this;
    const { formatHaving, refusalName } = await import("../../protocol/bundle/layout.js");
    const { watchDrives } = await import("../../src/delivery/drives/watch.js");
    const { exportLines } = await import("./text.js");
    const tag = fingerprint(node.delivery.identity.key.publicKey).slice(0, 8);
    const handler: DriveHandler = {
      reportName: `report-spoke-${tag}.txt`,
      title: `Hubward spoke ${settings.seal ? tag : node.id}`,
      discreet: settings.seal,
      isDue: (names) => formatHaving("ack", names) !== undefined || names.includes(refusalName),
      handle: async (path) => {
        const result = await this.export({ path }, undefined, signal);
        return { ok: result.acks.refused.length === 0, lines: exportLines(result, settings.seal) };
      },
    };
    await watchDrives(node, settings, handler, signal);
  }
}

function addRoutes({ api }: SpokeNode, drives: Drives): void {
  api.post(
    `${spokeSyncRoute}/export`,
    { summary: "Writes a bundle to a drive.", access, body: exportRequest },
    (call) => withProgress(call.c, (report, signal) => drives.export(call.body, report, signal)),
  );

  api.post(
    `${spokeSyncRoute}/export/:id/revert`,
    { summary: "Frees a lost bundle's artifacts.", access },
    ({ param }) =>
      drives.with(async ({ bundles }) => {
        const bundle = await bundles.get(param("id").toUpperCase());
        if (!bundle) {
          const remedy = "`hubward status` lists the bundles that wait for an ack.";
          throw new Fault("not_found", "unknown_bundle", `This spoke has no bundle ${param("id")}.`, remedy);
        }
        return {
          bundle_id: bundle.id,
          reverted: bundle.state === "answered" ? 0 : await bundles.close(bundle, "reverted"),
        };
      }),
  );

  const acking = { summary: "Applies the acks on a drive.", access, body: z.object({ path: absolutePath }) } as const;
  api.post(`${spokeSyncRoute}/ack`, acking, async ({ c, body }) => {
    const { applyAcksAt } = await import("./acks.js");
    const result = await drives.with((courier) => applyAcksAt(courier, body.path));
    // Arc's clients expect 400 for an invalid ack. Its kind still makes the command exit 3.
    return result.refused[0] ? c.json({ ...result, ...result.refused[0] }, 400) : result;
  });
}

export const exporting: Module<SpokeNode, typeof courierSettings> = {
  name: "exporting",
  settings: courierSettings,
  migrations: [createBundleTables],
  open(node, { bundles: config }): Service {
    const drives = new Drives(node, config);
    addRoutes(node, drives);
    const everyMs = Math.max(1000, Math.min(reviewEveryMs, config.reoffer_after || reviewEveryMs));
    return {
      async run(signal) {
        const reviewing = node.loops.repeat(
          { job: "review unanswered bundles", everyMs },
          signal,
          async () => void (await drives.review()),
        );
        await Promise.all([reviewing, config.auto && drives.watch(signal)]);
      },
      async status() {
        const open = await drives.unanswered();
        const unanswered_bundles = open.map(({ id, created_at, artifacts, bytes }) => {
          return { bundle_id: id, created_at: isoTime(created_at), artifacts, bytes };
        });
        const lines = open.slice(0, 10).map(({ id, created_at, artifacts, bytes }) => {
          const cargo = `${plural(artifacts, "artifact")} (${formatBytes(bytes)})`;
          return `bundle   ${id}: ${cargo}, unanswered for ${formatDuration(node.system.clock.now() - created_at)}`;
        });
        if (open.length > lines.length) lines.push(`         and ${open.length - lines.length} more; --json lists all`);
        return { fields: { unanswered_bundles }, lines };
      },
    };
  },
};
