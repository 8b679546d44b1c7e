import { type Command, Option } from "commander";
import { grantedLevels } from "../../platform/auth/caller.js";
import type { TokenInfo } from "../../platform/auth/tokens.js";
import { table } from "../../platform/text/format.js";
import { action, collectPairs } from "../cli.js";

interface AddOptions {
  level: string;
  expires?: string;
  database?: string[];
  spoke?: string[];
  label?: Record<string, string>;
}

const collect = (text: string, list: string[] = []): string[] => [
  ...list,
  ...text.split(",").map((item) => item.trim()),
];

export function addTokenCommands(program: Command): void {
  const base = "/api/v1/tokens";
  const tokens = program.command("tokens").description("manage API tokens");

  tokens
    .command("add <name>")
    .description("make a token, shown only now")
    .addOption(new Option("--level <level>", "what it may do").choices(grantedLevels).default("read"))
    .option("--expires <duration>", "how long it lasts, such as 90d")
    .option("--database <name>", "limit it to this database; repeat for more", collect)
    .option("--spoke <id>", "limit it to this spoke's data; repeat for more", collect)
    .option("--label <key=value>", "limit it to the spokes that have this label, now or later", collectPairs)
    .action(
      action(async (cli, name: string, { level, expires, database, spoke, label }: AddOptions) => {
        const made = await cli.call<{ token: string }>("POST", base, {
          name,
          level,
          expires_in: expires,
          databases: database,
          spokes: spoke,
          labels: label,
        });
        cli.print(made, made.token);
      }),
    );

  tokens
    .command("list")
    .description("list tokens")
    .action(
      action(async (cli) => {
        const list = await cli.call<{ tokens: TokenInfo[] }>("GET", base);
        const rows = list.tokens.map((token) => [
          token.name,
          token.level,
          token.created_at,
          token.expires_at,
          token.databases?.join(","),
          token.spokes?.join(","),
          token.labels &&
            Object.entries(token.labels)
              .map((pair) => pair.join("="))
              .join(","),
        ]);
        cli.print(
          list,
          table(["name", "level", "created", "expires", "databases", "spokes", "labels"], rows, "No tokens."),
        );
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
