import fs from "node:fs";
import os from "node:os";
import { table } from "../../src/platform/text/format.js";
import { Site } from "../harness/site.js";
import type { Result, Suite } from "./support/suite.js";

// Usage: npm run bench [-- SUITE[:CASE]...]. Each other file in this folder is a suite.
const suites = fs.readdirSync(import.meta.dirname).flatMap((file) => /^(?!main)(.+)\.js$/.exec(file)?.[1] ?? []);
const chosen = process.argv.length > 2 ? process.argv.slice(2) : suites;
const results: Result[] = [];
// Node parses these as it starts, which would flatter each ratio to that start.
delete process.env.NODE_EXTRA_CA_CERTS;

console.log(`${os.cpus()[0]?.model}, ${os.availableParallelism()} cores, Node ${process.version}`);
for (const [name = "", only] of chosen.map((choice) => choice.split(":"))) {
  if (!suites.includes(name)) throw new Error(`No suite is named ${name}. There are: ${suites.join(", ")}.`);
  const { suite }: { suite: Suite } = await import(`./${name}.js`);
  if (only && !suite[only]) throw new Error(`${name} has no case ${only}. It has: ${Object.keys(suite).join(", ")}.`);
  for (const [key, run] of Object.entries(suite)) {
    if (only && key !== only) continue;
    const site = new Site();
    try {
      for (const result of await run(site)) {
        console.log(`${name}:${key}  ${result.work}: ${result.ours}${result.peers ? ` (${result.peers})` : ""}`);
        results.push(result);
      }
    } finally {
      await site.close();
    }
  }
}
const verdict = (met: boolean | undefined): string => (met === undefined ? "" : met ? "met" : "MISSED");
const rows = results.map(({ work, ours, peers = "", target = "", met }) => [work, ours, peers, target, verdict(met)]);
console.log(`\n${table(["work", "Hubward", "peers, same run", "target", ""], rows)}`);
