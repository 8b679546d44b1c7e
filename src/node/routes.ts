import { sql } from "kysely";
import { z } from "zod";
import { withProgress } from "../platform/http/progress.js";
import type { Node } from "../platform/module.js";
import type { Finding, Metric } from "../platform/service.js";
import { damageIn } from "../platform/state/state.js";
import { examine } from "./doctor.js";
import { statusOf } from "./status.js";

function processMetrics(): Metric[] {
  const samples = [{ value: process.memoryUsage.rss() }];
  return [{ name: "process_resident_memory_bytes", help: "Resident memory.", type: "gauge", samples }];
}

function exposition({ name, help, type, samples }: Metric): string {
  const lines = samples.map(({ value, labels = {} }) => {
    const pairs = Object.entries(labels).map(([key, text]) => `${key}=${JSON.stringify(text)}`);
    return `${name}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${value}\n`;
  });
  return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${lines.join("")}`;
}

/** The routes that ask every service of a node. */
export function addNodeRoutes(node: Node): void {
  const { api, services } = node;

  api.get("/health", { summary: "Says that the process is alive.", access: "public" }, ({ c }) => ({
    status: "ok",
    role: node.role,
    ...(c.env?.local && { url: node.url }),
  }));

  api.get(
    "/ready",
    { summary: "Says that the node can reach its state and its files.", access: "public" },
    async () => {
      await sql`select 1`.execute(node.db);
      for (const service of services) await service.ready?.();
      return { status: "ready" };
    },
  );

  api.get(
    "/metrics",
    { summary: "Prometheus metrics, as totals that name nobody.", access: "public" },
    async ({ c }) => {
      const metrics = processMetrics();
      for (const service of services) metrics.push(...((await service.metrics?.()) ?? []));
      return c.text(metrics.map(exposition).join(""), 200, { "content-type": "text/plain; version=0.0.4" });
    },
  );

  api.get("/api/v1/status", { summary: "The node's status, as JSON or plain text.", access: "read" }, async ({ c }) => {
    const { fields, lines } = await statusOf(node);
    return c.req.header("accept") === "text/plain" ? c.text(lines.join("\n")) : fields;
  });

  api.post("/api/v1/doctor", { summary: "Tests what the node depends on.", access: "admin" }, () => examine(node));

  const summary = "Rechecks every hash and the ledger's chain, after any repairs that were asked for.";
  const body = z.strictObject({ repair: z.boolean().default(false) });
  api.post("/api/v1/verify", { summary, access: "admin", body }, ({ c, body }) =>
    withProgress(c, async (report, signal) => {
      const repaired: string[] = [];
      for (const service of body.repair ? services : []) repaired.push(...((await service.repair?.(signal)) ?? []));
      const checked: Record<string, number> = {};
      let problems = await stateProblems(node);
      for (const service of services) {
        const part = await service.verify?.(report);
        Object.assign(checked, part?.checked);
        problems = problems.concat(part?.problems ?? []);
      }
      return { ok: problems.length === 0, checked, problems, repaired };
    }),
  );
}

async function stateProblems({ db, role }: Node): Promise<Finding[]> {
  const problem = await damageIn(db);
  const remedy =
    role === "spoke" ? "Stop the daemon, and run `hubward verify --repair`." : "Restore the hub from a backup.";
  return problem ? [{ subject: "state/hubward.db", problem: `It is damaged: ${problem}.`, remedy }] : [];
}
