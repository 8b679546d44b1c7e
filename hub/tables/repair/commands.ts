import type { Command } from "commander";
import { actionOn } from "../../../src/cli/cli.js";
import { plural, printable } from "../../../src/platform/text/format.js";
import type { Fork } from "../../records/ledger/forks.js";

function describe(fork: Fork & { advice: string }): string {
  const rereads = fork.rereads.map(
    ({ source, from, to, run }) => `  Read twice: ${source}, ${from ?? "start"} to ${to}, by run ${run}`,
  );
  const twins = fork.twins > 0 ? [`  Held twice: ${plural(fork.twins, "artifact")}`] : [];
  return [`${fork.spoke_id}: ${fork.kind}, seen ${fork.seen_at}`, `  ${fork.advice}`, ...twins, ...rereads]
    .map(printable)
    .join("\n");
}

export function addForkCommands(program: Command): void {
  const forks = program.command("forks").description("see spokes that were cloned, rolled back or rebuilt");
  forks
    .command("list")
    .description("list open forks, and the source rows that were read twice")
    .action(
      actionOn("hub", async (cli) => {
        const result = await cli.call<{ forks: (Fork & { advice: string })[] }>("GET", "/api/v1/forks");
        cli.print(result, result.forks.map(describe).join("\n") || "No forks.");
      }),
    );
  forks
    .command("dismiss <spoke>")
    .description("close a spoke's forks; what only a copy that is gone had is listed as lost")
    .action(
      actionOn("hub", async (cli, spoke: string) => {
        const result = await cli.call<{ dismissed: number }>(
          "POST",
          `/api/v1/forks/${encodeURIComponent(spoke)}/dismiss`,
        );
        cli.print(result, `Dismissed ${plural(result.dismissed, "fork")}.`);
      }),
    );
}
