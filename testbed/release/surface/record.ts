import fs from "node:fs";
import path from "node:path";
import { Site } from "../../harness/site.js";
import buildRelease, { builds } from "../build.js";
import { RealHub, type Reply } from "../nodes.js";
import { readCommands } from "./commands.js";
import { tidy } from "./facts.js";
import { programFiles, readNames, readNodes, recordFile } from "./read.js";

// Usage: node dist/testbed/release/surface/record.js. Writes down the surface of the released build, never of today's.
// Only this file looks inside the release, to learn what there is to ask for.

const pages = {
  hub: ["/", "/console", "/console/sign-in", "/console/assets/console.js"],
  spoke: ["/", "/assets/page.js"],
};

async function routesOfRelease(): Promise<string[]> {
  const load = (file: string): Promise<Reply> => import(path.join(builds.released, file));
  const [{ openNode, closeNode }, { realSystem }] = [
    await load("src/node/open.js"),
    await load("src/system/system.js"),
  ];
  const site = new Site();
  const routes: string[] = [];
  try {
    const hub = await RealHub.start(site, builds.released);
    await hub.addSpoke(builds.released, "spoke");
    await hub.stop();
    for (const role of ["hub", "spoke"] as const) {
      const node = await openNode((await load(`${role}/role.js`))[`${role}Role`], site.path(role), realSystem, true);
      for (const { method, path } of node.api.routes) {
        routes.push(`${role} ${method} ${path.replace(/:(\w+)(\{[^}]*\})?/g, "{$1}")}`);
      }
      routes.push(...pages[role].map((page) => `${role} GET ${page}`));
      await closeNode(node);
    }
  } finally {
    await site.close();
  }
  return routes;
}

const codePatterns = [
  /Fault\([^,()]+,\s*"(\w+)"/g,
  /\b(?:badFile|refuse)\((?:\w+, )?"([a-z]+_[a-z_]+)",/g,
  /\b(?:\w+Code|code) = "([a-z_]+)"/g,
];
/** Codes that the release chooses in an expression, and metrics that only some settings bring. */
const otherNames = [
  ...["partial_write", "bad_write", "artifacts_failed", "unfinished_bundle", "bad_ack", "undeclared"],
  ...["hubward_state_statements_total", "hubward_s3_requests_total", "hubward_cache_bytes"],
];

function namesOfRelease(): string[] {
  const program = programFiles(builds.released).map((file) => fs.readFileSync(file, "utf8"));
  const codes = codePatterns.flatMap((pattern) => [...program.join("\n").matchAll(pattern)].map(([, code]) => code));
  const wanted = new Set([...codes, ...otherNames]);
  return readNames(builds.released).filter((name) => wanted.has(name));
}

buildRelease();
const [commands, nodes] = await Promise.all([
  readCommands(builds.released),
  readNodes(builds.released, await routesOfRelease()),
]);
const parts = Object.entries({ commands, names: namesOfRelease(), ...nodes });
const surface = Object.fromEntries(parts.map(([part, facts]) => [part, tidy(facts)]));
fs.writeFileSync(recordFile, `${JSON.stringify(surface, null, 2)}\n`);
