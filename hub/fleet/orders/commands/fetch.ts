import type { Command } from "commander";
import { Fault } from "../../../../protocol/fault.js";
import { actionOn, type Cli } from "../../../../src/cli/cli.js";
import { formatBytes, formatCount, plural, printable, table } from "../../../../src/platform/text/format.js";
import type { Fetched } from "../fetch/by-time.js";

interface Options {
  table?: string;
  spoke?: string;
  from?: string;
  until?: string;
  dryRun?: boolean;
}

function describe({ dry_run, artifacts, bytes, spokes }: Fetched): string[] {
  if (spokes.length === 0) return ["That is 0 B: the hub knows of nothing that is held back in that time."];
  const asked = spokes.filter(({ obstacle }) => !obstacle);
  const untimed = asked.reduce((sum, share) => sum + share.untimed, 0);
  const rows = asked.map((share) => [share.spoke, share.artifacts, formatBytes(share.bytes)]);
  const outcome = dry_run ? "would be asked." : "will be asked at the next contact or drive.";
  return [
    `That is ${formatBytes(bytes)} in ${plural(artifacts, "artifact")}.`,
    ...(untimed > 0 ? [`This includes ${formatCount(untimed)} whose times are not known.`] : []),
    ...(asked.length > 0
      ? [table(["spoke", "artifacts", "size"], rows), `${plural(asked.length, "spoke")} ${outcome}`]
      : []),
    ...spokes.flatMap(({ spoke, bytes, obstacle }) =>
      obstacle ? printable(`${spoke} cannot be asked for its ${formatBytes(bytes)}, as ${obstacle}.`) : [],
    ),
  ];
}

async function fetchHeldBack(cli: Cli, artifact: string | undefined, options: Options): Promise<void> {
  const { dryRun, ...stretch } = options;
  if (artifact !== undefined && Object.keys(options).length === 0) {
    const result = await cli.call<{ spoke: string; paths: string[] }>("POST", "/api/v1/fetch", { artifact });
    const what = plural(result.paths.length, "artifact");
    return cli.print(result, `${result.spoke} will be asked for ${what} at its next contact or drive.`);
  }
  if (artifact !== undefined || !stretch.table || !stretch.from || !stretch.until) {
    const message = "Name either an artifact with no options, or all of --table, --from and --until.";
    const remedy = "For example: hubward fetch --table plant.pumps --from 2026-03-01 --until 2026-03-02";
    throw new Fault("usage", "bad_usage", message, remedy);
  }
  const result = await cli.call<Fetched>("POST", "/api/v1/fetch/stretch", { ...stretch, dry_run: dryRun });
  cli.print(result, describe(result).join("\n"));
  if (result.spokes.length > 0 && result.artifacts === 0) {
    const message = "This hub can ask none of the spokes that hold something back in that time.";
    cli.fail(new Fault("usage", "not_own_spoke", message, "Ask on each one's own hub, or enable it."));
  }
}

export function addFetchCommand(program: Command): void {
  program
    .command("fetch [artifact]")
    .description("ask for what spokes hold back: SPOKE/PATH, SPOKE/FOLDER/, or a table's stretch of time")
    .option("--table <name>", "the table, as database.table")
    .option("--from <time>", "the start of the stretch, in UTC unless it has an offset")
    .option("--until <time>", "its end, which is not included")
    .option("--spoke <id>", "ask only this spoke")
    .option("--dry-run", "say how many bytes the stretch is, and ask for nothing")
    .action(actionOn("hub", fetchHeldBack));
}
