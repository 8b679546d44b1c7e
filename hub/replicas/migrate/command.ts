import type { Command } from "commander";
import { actionOn } from "../../../src/cli/cli.js";
import { becomeOwner } from "../../../src/cli/directory.js";
import { withBar } from "../../../src/cli/progress-bar.js";
import { realSystem } from "../../../src/platform/system/system.js";
import { plural } from "../../../src/platform/text/format.js";

export function addMigrateCommand(program: Command): void {
  program
    .command("migrate")
    .description("move a stopped hub's state to state.url and its files to storage.url")
    .action(
      actionOn("hub", async (cli) => {
        const { migrateHub } = await import("./migrate.js");
        becomeOwner(cli.dir);
        const moved = await withBar((report) => migrateHub(cli.dir, realSystem, report));
        const lines = [
          moved.files &&
            `The bucket has all ${plural(moved.files.files, "file")}, each read back. data/, tables/ and conflicts/ here can go.`,
          moved.state_rows !== undefined &&
            `PostgreSQL has the state's ${plural(moved.state_rows, "row")}, each read back.`,
        ];
        cli.print(moved, lines.filter(Boolean).join("\n") || "The hub is already where its settings say.");
      }),
    );
}
