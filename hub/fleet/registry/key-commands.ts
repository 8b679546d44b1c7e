import type { Command } from "commander";
import { actionOn, type Cli } from "../../../src/cli/cli.js";
import { plural, table } from "../../../src/platform/text/format.js";
import type { KeyView } from "./key-routes.js";

const base = "/api/v1/hub-keys";

function printKeys(cli: Cli, result: { keys: KeyView[] }, note = ""): void {
  const rows = result.keys.map((key) => [key.generation, key.fingerprint, key.created_at ?? "", key.spokes.length]);
  cli.print(result, table(["generation", "fingerprint", "made", "spokes"], rows, "") + note);
}

export function addKeyCommands(program: Command): void {
  const keys = program.command("keys").description("rotate the keys that sign receipts and open sealed bundles");
  keys
    .command("list")
    .description("list the hub's keys, and how many spokes trust each")
    .action(actionOn("hub", async (cli) => printKeys(cli, await cli.call("GET", base))));

  const next =
    "\nSpokes change over by link or drive. Back the hub up now, and run `hubward keys retire` once they all have.";
  keys
    .command("rotate")
    .description("make new keys; the old ones answer until they are retired")
    .action(actionOn("hub", async (cli) => printKeys(cli, await cli.call("POST", `${base}/rotate`), next)));

  keys
    .command("retire")
    .description("delete all but the newest keys")
    .option("--force", "even if spokes still trust them")
    .action(
      actionOn("hub", async (cli, { force }: { force?: boolean }) => {
        const result = await cli.call<{ retired: number; stranded: string[] }>("POST", `${base}/retire`, { force });
        const stranded =
          result.stranded.length > 0 ? ` These spokes must join again: ${result.stranded.join(", ")}` : "";
        cli.print(result, `Retired ${plural(result.retired, "key")}.${stranded}`);
      }),
    );
}
