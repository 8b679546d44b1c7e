import path from "node:path";
import { z } from "zod";
import { formatHaving, refusalName } from "../../../protocol/bundle/layout.js";
import { maxOfferBytes, uploadOffer, uploadRoute } from "../../../protocol/bundle/upload.js";
import { AllowedPaths } from "../../../src/delivery/drives/allowed.js";
import { onDrive } from "../../../src/delivery/drives/modes.js";
import { ProgressCounter } from "../../../src/delivery/drives/progress-counter.js";
import { absolutePath, driveSettings } from "../../../src/delivery/drives/settings.js";
import { type DriveHandler, watchDrives } from "../../../src/delivery/drives/watch.js";
import { bodyOf } from "../../../src/platform/http/body.js";
import { withProgress } from "../../../src/platform/http/progress.js";
import { defineModule } from "../../../src/platform/module.js";
import { writeDurably } from "../../../src/platform/system/disk.js";
import { coverageBySpoke } from "../../records/ledger/coverage.js";
import { wholeNumber } from "../gate.js";
import type { HubNode } from "../node.js";
import { limitsPart, parcelsPart } from "../parts.js";
import { createImportTables, importHistory } from "./history.js";
import { faultOf, importDrive } from "./import-drive.js";
import { Importer, spoolFolder } from "./importer.js";
import { bundleLines } from "./text.js";
import { Uploads } from "./uploads.js";

const settings = { bundles: driveSettings.prefault({}) };

const importRoute = "/api/v1/bundle-import";
const importRequest = z.object({ path: absolutePath, ack_to: absolutePath.optional() });
const historyQuery = z.object({
  limit: z.coerce.number().int().min(1).default(100),
  offset: z.coerce.number().int().min(0).default(0),
});
const sliceQuery = z.object({ name: z.string(), offset: wholeNumber.refine((at) => at >= 0, "must not be negative") });
const sweepEveryMs = 3_600_000;

function addImportRoutes(importer: Importer, allowed: AllowedPaths): void {
  const { api, db } = importer.node;
  const access = "admin";
  const summary = "Imports a bundle, or every bundle on a drive, and writes the acks.";
  api.post(importRoute, { summary, access, body: importRequest, errorFields: { imported: false } }, ({ c, body }) =>
    withProgress(c, async (report, signal) => {
      const result = await importDrive(importer, allowed, body, new ProgressCounter(report, signal));
      const fault = faultOf(result, body.path);
      if (fault) throw fault;
      return result;
    }),
  );

  for (const route of [`${importRoute}/history`, `${importRoute}/history/:spoke`]) {
    api.get(route, { summary: "Lists imported bundles, newest first.", access, query: historyQuery }, async (call) => {
      const spoke_id = call.param("spoke") || undefined;
      const limit = Math.min(call.query.limit, 1000);
      const { bundles, total } = await importHistory(db, { spoke: spoke_id, limit, offset: call.query.offset });
      const coverage = await coverageBySpoke(db);
      const gaps = [...new Set(bundles.map((bundle) => bundle.spoke_id))].flatMap((spoke) => {
        const { missing = 0, unseen_entries = 0 } = coverage.get(spoke) ?? {};
        return missing + unseen_entries > 0 ? [{ spoke_id: spoke, missing, unseen_entries }] : [];
      });
      return { spoke_id, limit, total, bundles, gaps };
    });
  }
}

function addUploadRoutes({ api }: HubNode, uploads: Uploads): void {
  const access = "courier";
  const offering = { summary: "Opens or resumes a bundle's upload.", body: uploadOffer, maxBodyBytes: maxOfferBytes };
  api.post(uploadRoute, { ...offering, access }, ({ body }) => uploads.offer(body));

  const slicing = { summary: "Takes the next slice of a bundle's file.", query: sliceQuery };
  api.post(`${uploadRoute}/:id/files`, { ...slicing, access }, async ({ c, query, param }) => ({
    have: await uploads.append(param("id"), query.name, query.offset, bodyOf(c)),
  }));

  // It goes on if the courier is cut off, and the next try gets the ack.
  api.post(`${uploadRoute}/:id/import`, { summary: "Imports an upload, and returns its ack.", access }, (call) =>
    withProgress(call.c, (report) => uploads.finish(call.param("id"), call.caller.name, new ProgressCounter(report))),
  );

  const enclosing = { summary: "Gives a slice of a file that goes back with an upload's ack.", query: sliceQuery };
  api.post(`${uploadRoute}/:id/enclosures`, { ...enclosing, access }, async ({ query, param }) => ({
    bytes: (await uploads.enclosure(param("id"), query.name, query.offset)).toString("base64"),
  }));
}

function driveHandlerOf(importer: Importer, allowed: AllowedPaths): DriveHandler {
  return {
    reportName: "report-hub.txt",
    title: "Hubward hub",
    discreet: false,
    isDue: (names) => formatHaving("manifest", names) !== undefined && formatHaving("ack", names) === undefined,
    async handle(drive, signal) {
      const { bundles } = await importDrive(importer, allowed, { path: drive }, new ProgressCounter(undefined, signal));
      for (const { dir } of bundles.filter(({ fault }) => fault?.code === "bad_bundle")) {
        await writeDurably(onDrive(importer.node.system.disk), path.join(dir, refusalName), "").catch(() => {});
      }
      const lines = bundles.flatMap((bundle) => bundleLines(bundle, true));
      const ok = bundles.every(({ ack, outcome }) => ack !== undefined && outcome !== "forked");
      return { ok, lines: lines.length > 0 ? lines : ["The drive carries no bundle."] };
    },
  };
}

export const importing = defineModule({
  name: "importing",
  settings,
  migrations: [createImportTables],
  needs: { receive: limitsPart, openParcels: parcelsPart },
  async open(node: HubNode, { bundles }, { receive, openParcels }) {
    const { clock, disk } = node.system;
    await disk.remove(spoolFolder(node.dir));
    const importer = new Importer(node, receive.max_artifact, openParcels);
    const allowed = new AllowedPaths(node, bundles.allowed_dirs);
    const uploads = new Uploads(importer);
    addImportRoutes(importer, allowed);
    addUploadRoutes(node, uploads);
    return {
      async run(signal) {
        const watching = bundles.auto && watchDrives(node, bundles, driveHandlerOf(importer, allowed), signal);
        const loop = { job: "sweep couriers' stale uploads", everyMs: sweepEveryMs };
        const sweep = async (): Promise<void> => void (await uploads.sweep(clock.now() - receive.keep_partial));
        await Promise.all([node.loops.repeat(loop, signal, sweep), watching]);
      },
    };
  },
});
