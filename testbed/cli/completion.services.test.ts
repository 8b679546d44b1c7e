import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { hubward } from "../harness/processes.js";
import { putFile } from "../harness/site.js";
import { findProgram } from "../services/programs.js";

/** Each prints what the script in $SCRIPT offers for the line in $LINE. */
const probes = {
  bash: `source "$SCRIPT"; read -ra COMP_WORDS <<<"$LINE"; COMP_CWORD=$((\${#COMP_WORDS[@]} - 1))
    _hubward; echo "\${COMPREPLY[@]}"`,
  // zsh completes only at a prompt, so this stands in for its two builtins.
  zsh: `compdef() {}; compadd() { print -l -- \${(M)\${(P)2}:#$PREFIX*} }; source "$SCRIPT"
    words=(\${=LINE}); CURRENT=$#words; PREFIX=$words[-1]; _hubward`,
  fish: `source $SCRIPT; complete --do-complete $LINE`,
};

test.for(Object.entries(probes))("%s completes commands, flags and their values", async ([shell, probe]) => {
  const site = testSite();
  const program = findProgram({ name: shell, debian: shell, conda: shell });
  const SCRIPT = putFile(site.path("script"), (await hubward(site.root, ["completion", shell])).stdout);
  const offers = (LINE) => {
    const env = { HOME: site.root, PATH: process.env.PATH, SCRIPT, LINE };
    return execFileSync(program, ["-c", probe], { cwd: site.root, env, encoding: "utf8" }).trim().split(/\s+/).sort();
  };
  expect(offers("hubward spo")).toEqual(["spokes"]);
  expect(offers("hubward --dir status spokes re")).toEqual(["remove", "replace"]);
  expect(offers("hubward deploy --dr")).toEqual(["--dry-run"]);
  expect(offers("hubward query --format nd")).toEqual(["ndjson"]);
});
