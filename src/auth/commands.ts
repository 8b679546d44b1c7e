import { type Command, Option } from "commander";
import { action } from "../cli/cli.js";
import { table } from "../text/format.js";
import { grantedLevels, type TokenInfo } from "./tokens.js";

export function addTokenCommands(program: Command): void {
  const base = "/api/v1/tokens";
  const tokens = program.command("tokens").description("manage API tokens");

  tokens
    .command("add <name>")
    .description("make a token, shown only now")
    .addOption(new Option("--level <level>", "what it may do").choices(grantedLevels).default("read"))
    .action(
      action(async (cli, name: string, { level }: { level: string }) => {
        const made = await cli.call<{ token: string }>("POST", base, { name, level });
        cli.print(made, made.token);
      }),
    );

  tokens
    .command("list")
    .description("list tokens")
    .action(
      action(async (cli) => {
        const list = await cli.call<{ tokens: TokenInfo[] }>("GET", base);
        const rows = list.tokens.map((token) => [token.name, token.level, token.created_at]);
        cli.print(list, table(["name", "level", "created"], rows, "No tokens."));
      }),
    );

  tokens
    .command("revoke <name>")
    .description("revoke a token at once")
    .action(
      action(async (cli, name: string) => {
        cli.print(await cli.call("DELETE", `${base}/${encodeURIComponent(name)}`), `Revoked ${name}.`);
      }),
    );
}
