import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { testSite } from "../../harness/fixture.js";
import { builds, releaseFolder } from "../build.js";
import { readCommands } from "./commands.js";
import { missingFrom } from "./facts.js";
import { programFiles, readNames, readNodes, recordFile } from "./read.js";

const { commands, names, ...ofNodes } = JSON.parse(fs.readFileSync(recordFile, "utf8"));

test("every released command, argument and flag is still there", async () => {
  expect(missingFrom({ commands: await readCommands(builds.current) }, { commands })).toEqual([]);
});

test("every released error code is still in the program", () => {
  expect(missingFrom({ names: readNames(builds.current) }, { names })).toEqual([]);
});

test("every released route, setting, default, step, metric and JSON field is still there", async () => {
  expect(missingFrom(await readNodes(builds.current, ofNodes.routes), ofNodes)).toEqual([]);
});

test("a copy of the release with one thing of each kind changed is found to lack just those", async () => {
  const site = testSite();
  const build = site.path("dist");
  fs.cpSync(builds.released, build, { recursive: true });
  for (const name of ["node_modules", "package.json"]) fs.symlinkSync(path.join(releaseFolder, name), site.path(name));
  const changes = [
    [/--revoke\b/g, "--cancel"],
    [/\bdisk_full\b/g, "no_space"],
    [/\bno_pipeline\b/g, "no_such_pipeline"],
    [/\/ledger\/dismiss\b/g, "/ledger/forget"],
    [/\b45d\b/g, "44d"],
    [/\bhubward_unsent_bytes\b/g, "hubward_waiting_bytes"],
    [/\bmax_pages\b/g, "most_pages"],
    [/\bhealthy:/g, "well:"],
  ];
  for (const file of programFiles(build)) {
    const text = fs.readFileSync(file, "utf8");
    fs.writeFileSync(
      file,
      changes.reduce((changed, [from, to]) => changed.replace(from, to), text),
    );
  }

  const found = {
    commands: await readCommands(build, ["spokes"]),
    names: readNames(build),
    ...(await readNodes(build, ofNodes.routes)),
  };
  const recorded = { commands: commands.filter((fact) => fact.startsWith("hubward spokes")), names, ...ofNodes };
  expect(missingFrom(found, recorded)).toMatchInlineSnapshot(`
    [
      "commands: hubward spokes rotate --revoke",
      "names: disk_full",
      "names: no_pipeline",
      "outputs: hub status .healthy",
      "outputs: hub status .healthy is a boolean",
      "outputs: spoke status .healthy",
      "outputs: spoke status .healthy is a boolean",
      "refusals: spoke run absent: exit 1, no_pipeline",
      "metrics: spoke hubward_unsent_bytes is a gauge",
      "pipelines: hub steps[].read_http.max_pages = 1000",
      "pipelines: hub steps[].read_http.max_pages is optional",
      "pipelines: hub steps[].read_http.max_pages takes integer",
      "pipelines: hub steps[].read_http.max_pages takes string",
      "pipelines: spoke steps[].read_http.max_pages = 1000",
      "pipelines: spoke steps[].read_http.max_pages is optional",
      "pipelines: spoke steps[].read_http.max_pages takes integer",
      "pipelines: spoke steps[].read_http.max_pages takes string",
      "routes: spoke POST /api/v1/spoke-sync/ledger/dismiss",
      "settings: spoke bundles.reoffer_after = "45d"",
    ]
  `);
});
