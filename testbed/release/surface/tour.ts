import fs from "node:fs";
import type { Link } from "../../harness/link.js";
import { drive, type RealHub, type RealNode, type Reply } from "../nodes.js";
import { fieldFacts } from "./facts.js";

const pipeline = "steps:\n  - read_files: pumps.csv\n  - write: plant.pumps\n";

/** Does a user's job with the main commands, and notes the fields that each prints with `--json`. */
export async function readOutputs(hub: RealHub, spoke: RealNode, link: Link): Promise<string[]> {
  const facts: string[] = [];
  const note = async (node: RealNode, command: string, ...args: string[]): Promise<Reply> => {
    const output = await node.run(...command.split(" "), ...args);
    facts.push(...fieldFacts(`${node.id} ${command} `, output).filter((fact) => !fact.endsWith(" ")));
    return output;
  };
  const usb = drive(hub.site, "usb");
  spoke.put("pumps.csv", "time,n\n2026-01-01T00:00:00Z,1\n");
  spoke.put("pipelines/pumps.yaml", pipeline);
  spoke.put("data/note.txt", "one");
  await note(spoke, "check");
  await note(spoke, "preview", "pumps");
  await note(spoke, "run", "pumps");
  await note(spoke, "runs list");
  await note(spoke, "export", usb);
  await note(spoke, "outbox");
  await note(spoke, "drive show", usb);
  await note(hub, "import", usb);
  await note(hub, "imports");
  await note(spoke, "ack", usb);
  await note(hub, "deploy", hub.put("rules.yaml", "priorities: [{ path: '*.txt', priority: low }]"), "--all");
  fs.appendFileSync(`${spoke.dir}/pumps.csv`, "2026-01-01T00:00:01Z,2\n");
  await spoke.call("POST", "/api/v1/pipelines/pumps/runs", { wait: true });
  link.shape = {};
  await note(spoke, "sync");
  // The first contact brought the deploy, and this one takes the answer back.
  await spoke.call("POST", "/api/v1/spoke-sync/run");
  await note(spoke, "ledger");
  await note(hub, "deploy --status");
  const { data } = await note(hub, "query", "SELECT _artifact, n FROM plant.pumps ORDER BY n");
  await note(hub, "trace", data[0][0]);
  await note(hub, "compact");
  await note(hub, "artifacts list");
  await note(hub, "spokes list");
  await note(hub, "backup", hub.site.path("backup"));
  await note(hub, "audit");
  await note(hub, "tokens add", "analyst", "--level", "read");
  await note(hub, "tokens list");
  for (const node of [hub, spoke]) for (const command of ["status", "verify"]) await note(node, command);
  await note(hub, "spokes add", "other");
  return facts;
}

/** Makes common mistakes, and notes the code and the exit code or status of each. */
export async function readRefusals(hub: RealHub, spoke: RealNode): Promise<string[]> {
  const facts: string[] = [];
  const commands: [RealNode, ...string[]][] = [
    [hub, "no-such-command"],
    [hub, "serve"],
    [hub, "config", "set", "no.such", "1"],
    [hub, "query", "DROP TABLE plant.pumps"],
    [hub, "spokes", "add", "spoke"],
    [spoke, "run", "absent"],
  ];
  for (const [node, ...args] of commands) {
    const { code, stdout } = await node.try(...args);
    const fault = JSON.parse(stdout);
    facts.push(`${node.id} ${args.join(" ")}: exit ${code}, ${fault.code}`, ...fieldFacts("error", fault));
  }
  const requests: [RealNode, string, string, unknown?, Record<string, string>?][] = [
    [hub, "GET", "/api/v1/absent"],
    [hub, "GET", "/api/v1/status", undefined, { authorization: "Bearer wrong" }],
    [hub, "GET", "/api/v1/sync-spokes/absent"],
    [hub, "GET", "/api/v1/artifacts/spoke/absent"],
    [hub, "POST", "/api/v1/query", "{"],
    [hub, "POST", "/api/v1/query", { sql: "SELEC 1" }],
    [hub, "POST", "/api/v1/query", { sql: "SELECT * FROM plant.absent" }],
    [hub, "POST", "/api/v1/spoke-sync/run"],
    [spoke, "GET", "/api/v1/runs/absent"],
    [spoke, "POST", "/api/v1/spoke-sync/export", { path: hub.site.path("elsewhere") }],
    [spoke, "POST", "/write?db=plant", "nonsense"],
    [spoke, "POST", "/write?db=plant", "flow n=1i\nnonsense"],
    [spoke, "POST", "/api/v2/write?bucket=plant", "nonsense"],
  ];
  for (const [node, method, route, body, headers] of requests) {
    const response = await node.request(method, route, body, headers);
    const { code } = (await response.json()) as Reply;
    const sent = typeof body === "string" || route.endsWith("query") ? ` ${JSON.stringify(body)}` : "";
    facts.push(`${node.id} ${method} ${route}${sent}: status ${response.status}, ${code}`);
  }
  return facts;
}
