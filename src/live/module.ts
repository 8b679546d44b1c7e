// A node that has had no write loads nothing but this, the routes and the settings.

import path from "node:path";
import { frameLogsPart } from "../pipeline/listening/frame-log.js";
import { defineModule, type Node, Part, type SettingsOf } from "../platform/module.js";
import type { Check, Metric } from "../platform/service.js";
import { formatBytes } from "../platform/text/format.js";
import { addWriteRoutes } from "./api/routes.js";
import type { Writer } from "./api/writer.js";
import type { WriteBuffer } from "./buffer/buffer.js";
import { bufferFolder, segmentsIn } from "./buffer/folder.js";
import { frameLogs } from "./buffer/frame-logs.js";
import type { BufferHolds } from "./buffer/holds.js";
import { createIngestTables, createMqttSessions, createSparkplugSenders, type IngestTables } from "./schema.js";
import { ingestSettings } from "./settings.js";

const settings = { ingest: ingestSettings };

export const bufferPart = new Part<{
  limits: SettingsOf<typeof settings>["ingest"];
  open(): Promise<WriteBuffer>;
  /** Unset until something has opened it. */
  opened(): WriteBuffer | undefined;
}>("the write buffer");

/** Made on first use. A failure is not kept, so the next use tries again. */
class Lazy<T> {
  value?: T;
  #loading?: Promise<T>;

  constructor(private readonly load: () => Promise<T>) {}

  async get(): Promise<T> {
    this.#loading ??= this.load();
    try {
      this.value = await this.#loading;
      return this.value;
    } catch (error) {
      this.#loading = undefined;
      throw error;
    }
  }
}

const metric = (name: string, type: Metric["type"], help: string, value = 0): Metric => ({
  ...{ name: `hubward_ingest_${name}`, type, help },
  samples: [{ value }],
});

/** The write API, and the buffer behind it and every other live source. */
export const liveWrites = defineModule({
  name: "ingest",
  settings,
  migrations: [createIngestTables, createMqttSessions, createSparkplugSenders],
  provides: { buffer: bufferPart, frameLogs: frameLogsPart },

  async open(node: Node, { ingest }) {
    const buffer = new Lazy<WriteBuffer>(async () =>
      (await import("./buffer/buffer.js")).WriteBuffer.open(node, ingest),
    );
    const writer = new Lazy<Writer>(
      async () => new (await import("./api/writer.js")).Writer(node, ingest, await buffer.get()),
    );
    const held = new Lazy<BufferHolds>(
      async () => new (await import("./buffer/holds.js")).BufferHolds(node.dir, node.db.withTables<IngestTables>()),
    );
    const bufferedBytes = (): number => segmentsIn(node.dir).reduce((sum, { size }) => sum + size, 0);

    async function flush(): Promise<void> {
      if (buffer.value || segmentsIn(node.dir).length > 0) await (await buffer.get()).flush();
    }

    function problems(): Check[] {
      const trouble = buffer.value?.trouble;
      const damaged = segmentsIn(node.dir, "damaged").map(({ name }) => ({
        message: `Part of ${path.join(bufferFolder(node.dir), name)} was damaged on disk, and the rows in it are lost.`,
        remedy: "Its other rows were saved. Check the disk, then delete the file.",
      }));
      const stuck = trouble ? [{ message: `It cannot be flushed: ${trouble.message}`, remedy: trouble.remedy }] : [];
      return [...stuck, ...damaged].map((problem) => ({ subject: "write buffer", ok: false, ...problem }));
    }

    addWriteRoutes(node.api, {
      flush,
      write: async (format, call) => (await writer.get()).write(format, call),
      telemetry: async (signal, call) => (await writer.get()).telemetry(signal, call),
    });
    // A hub's first query must see what was acknowledged before a crash. If this fails, the buffer tries again.
    if (node.role === "hub") await flush().catch(() => {});

    return {
      provided: {
        buffer: { limits: ingest, open: () => buffer.get(), opened: () => buffer.value },
        frameLogs: frameLogs(node, ingest),
      },
      flush,
      async run() {
        if (segmentsIn(node.dir).length > 0) await buffer.get();
      },
      async status() {
        const [buffered_bytes, messages] = [bufferedBytes(), problems().map(({ message }) => message)];
        const lines = [...(buffered_bytes > 0 ? [`${formatBytes(buffered_bytes)} waiting.`] : []), ...messages];
        return {
          fields: { ingest: { buffered_bytes, problems: messages } },
          lines: lines.map((line) => `Write buffer: ${line}`),
        };
      },
      vitals: async () => ({ problems: problems().map(({ message }) => `Write buffer: ${message}`) }),
      holds: async () => (segmentsIn(node.dir).length > 0 ? (await held.get()).list() : []),
      doctor: async () => problems(),
      metrics: async () => [
        metric("buffered_bytes", "gauge", "Acknowledged writes that are not artifacts yet.", bufferedBytes()),
        metric("rows_total", "counter", "Rows acknowledged.", buffer.value?.totals.accepted),
        metric("flushed_rows_total", "counter", "Rows turned into artifacts.", buffer.value?.totals.flushed),
        metric("rejected_lines_total", "counter", "Lines refused as unreadable.", writer.value?.totals.rejected),
      ],
      async close() {
        await writer.value?.close();
        await buffer.value?.close();
      },
    };
  },
});
