import type { Command } from "commander";
import { Fault } from "../../../protocol/fault.js";
import { decodeJoinCode } from "../../../protocol/join-code.js";
import { actionOn, type Cli, collectPairs } from "../../../src/cli/cli.js";
import { billLines } from "../../../src/delivery/link/bill.js";
import { formatTime, plural, printable, table } from "../../../src/platform/text/format.js";
import type { Labels } from "../../identity/registry.js";
import type { Enrolled, SpokeView } from "./module.js";

const base = "/api/v1/sync-spokes";
const routeOf = (id: string): string => `${base}/${encodeURIComponent(id)}`;

interface SpokeOptions {
  name?: string;
  label?: Labels;
  url?: string;
  from?: string;
  revoke?: boolean;
  relay?: boolean;
}

function joinText(heading: string, { join }: Enrolled): string {
  return `${heading} Its join code is shown only now. ${destinationOf(join)} On the device, run:\n\n  hubward init spoke --join ${join}`;
}

function destinationOf(join = ""): string {
  const { url } = decodeJoinCode(join);
  if (!/^(127\.|localhost$|\[::1\]$)/.test(new URL(url).hostname)) return `It points at ${url}.`;
  const remedy = "For another, set `url` and `listen` here, and `hub.url` there";
  return `It points at ${url}, which only this machine can reach.\n${remedy}.`;
}

async function add(cli: Cli, id: string | undefined, { name, label, url, from, relay }: SpokeOptions): Promise<void> {
  if (from !== undefined && id === undefined) return enrol(cli, from, { label, url, relay });
  if (from !== undefined || id === undefined) {
    throw new Fault("usage", "bad_usage", "Give either a spoke's ID or --from FILE.", "Add --help to see the usage.");
  }
  const spoke = await cli.call<Enrolled>("POST", base, { spoke_id: id, name, labels: label, url, relay });
  cli.print(spoke, joinText(`Added spoke ${id}.`, spoke));
}

async function enrol(cli: Cli, file: string, { label: shared, url, relay }: SpokeOptions): Promise<void> {
  const { readFleetFile } = await import("./fleet-file.js");
  const spokes = (await readFleetFile(file)).map((spoke) => ({
    ...spoke,
    relay,
    labels: { ...shared, ...spoke.labels },
  }));
  const result = await cli.call<{ spokes: Enrolled[] }>("POST", `${base}/enrol`, { spokes, url });
  const added = result.spokes.filter((spoke) => spoke.created);
  const lines = added.map((spoke) => `${spoke.spoke_id} ${spoke.join}`);
  lines.push(`Added ${plural(added.length, "spoke")}; ${result.spokes.length - added.length} already registered.`);
  if (added[0])
    lines.push(
      `Each join code is shown only now. ${destinationOf(added[0].join)}`,
      "On each device: hubward init spoke --join CODE",
    );
  cli.print(result, lines.join("\n"));
}

async function rotate(cli: Cli, id: string, { url, revoke }: SpokeOptions): Promise<void> {
  const spoke = await cli.call<Enrolled & { overlaps: boolean }>("POST", `${routeOf(id)}/rotate`, { url, revoke });
  const overlap = `Spoke ${id} takes its new secret at its next contact or from its next ack. The old one works until then.`;
  const byHand = `${overlap}\nTo hand it over yourself instead, run on the device:\n\n  hubward init spoke --join ${spoke.join}`;
  cli.print(
    spoke,
    spoke.overlaps ? byHand : joinText(`Spoke ${id} has a new secret, and the old one has ended.`, spoke),
  );
}

async function replace(cli: Cli, id: string, { url }: SpokeOptions): Promise<void> {
  const spoke = await cli.call<Enrolled & Pick<SpokeView, "lost" | "lost_entries">>("POST", `${routeOf(id)}/replace`, {
    url,
  });
  const unseen = spoke.lost_entries > 0 ? `, and ${spoke.lost_entries} of its ledger's entries never came` : "";
  cli.print(
    spoke,
    joinText(
      `The old device of ${id} is refused from now on. ${plural(spoke.lost, "artifact")} lost${unseen}.\nThe new device keeps the history.`,
      spoke,
    ),
  );
}

async function list(cli: Cli): Promise<void> {
  const result = await cli.call<{ spokes: SpokeView[] }>("GET", base);
  const rows = result.spokes.map((spoke) => [
    spoke.spoke_id,
    spoke.name,
    spoke.enabled ? "enabled" : "disabled",
    spoke.last_seen_at ?? "never",
    Object.entries(spoke.labels)
      .map((pair) => pair.join("="))
      .join(" "),
  ]);
  cli.print(result, table(["spoke", "name", "state", "last contact", "labels"], rows, "No spokes."));
}

async function show(cli: Cli, id: string): Promise<void> {
  const spoke = await cli.call<SpokeView>("GET", routeOf(id));
  const { version, budget, bill } = spoke.vitals ?? {};
  const lines = [
    `spoke    ${spoke.spoke_id}, ${spoke.enabled ? "enabled" : "disabled"}${version ? `, version ${version}` : ""}`,
    `contact  ${spoke.last_seen_at ? `${formatTime(spoke.last_seen_at)} UTC` : "never"}`,
    `held     ${plural(spoke.held, "artifact")} of ${spoke.declared}, with ${spoke.missing} missing`,
    ...(budget?.spent
      ? [`budget   Link ${budget.link} has used its ${budget.period} budget, and holds data back.`]
      : []),
    ...(bill
      ? [...billLines(bill.links), `         as the spoke counted at ${formatTime(bill.as_of)} UTC`]
      : ["bill     The spoke has sent none yet."]),
  ];
  cli.print(spoke, lines.map(printable).join("\n"));
}

export function addSpokesCommands(program: Command): void {
  const spokes = program.command("spokes").description("register and manage spokes");
  const urlHelp =
    "where the spoke will reach the hub (default: as it was last told, else the `url` setting, else the listening address)";

  spokes
    .command("add [id]")
    .description("register a spoke, and print its join code")
    .option("--name <name>", "a name for people")
    .option("--label <key=value>", "a label; repeat it for more", collectPairs)
    .option("--url <url>", urlHelp)
    .option("--relay", "it is a hub, which will forward its own spokes' data")
    .option("--from <file>", "a CSV file with an `id` column; `name` is the name, and other columns are labels")
    .action(actionOn("hub", add));

  spokes.command("list").description("list spokes").action(actionOn("hub", list));

  spokes.command("show <id>").description("show a spoke, and what its links have cost").action(actionOn("hub", show));

  spokes
    .command("set <id>")
    .description("change a spoke's name or labels")
    .option("--name <name>", "a name for people")
    .option("--label <key=value>", "set a label, or remove it with an empty value", collectPairs)
    .action(
      actionOn("hub", async (cli, id: string, { name, label }: SpokeOptions) => {
        cli.print(await cli.call("PATCH", routeOf(id), { name, labels: label }), `Changed ${id}.`);
      }),
    );

  spokes
    .command("rotate <id>")
    .description("give a spoke a new secret, which reaches it by link or drive")
    .option("--revoke", "end the old secret at once; the device must then join again")
    .option("--url <url>", urlHelp)
    .action(actionOn("hub", rotate));

  spokes
    .command("replace <id>")
    .description("make way for a new device under the same ID, and record what never arrived as lost")
    .option("--url <url>", urlHelp)
    .action(actionOn("hub", replace));

  const simple = [
    ["disable", "refuse a spoke's deliveries", "POST", "/disable", "is disabled"],
    ["enable", "take a spoke's deliveries again", "POST", "/enable", "is enabled"],
    ["remove", "remove a spoke; its files stay", "DELETE", "", "is removed. Its files stay"],
  ] as const;
  for (const [verb, description, method, suffix, done] of simple) {
    spokes
      .command(`${verb} <id>`)
      .description(description)
      .action(
        actionOn("hub", async (cli, id: string) => {
          cli.print(await cli.call(method, routeOf(id) + suffix), `Spoke ${id} ${done}.`);
        }),
      );
  }
}
