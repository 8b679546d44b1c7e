import type { Command } from "commander";
import { actionOn, type Cli } from "../../../../src/cli/cli.js";
import { formatBytes, printable, table } from "../../../../src/platform/text/format.js";
import type { Given } from "../give.js";
import { deployRoute, ordersRoute } from "../routes.js";
import type { Rollout } from "../status.js";
import type { WavesView } from "../waves.js";
import { type AimOptions, aimOf, aimOptions, givenText } from "./aim.js";

export function readOrders(cli: Cli, name?: string): Promise<{ rollouts: Rollout[]; waves: WavesView[] }> {
  return cli.call("GET", name ? `${deployRoute}?${new URLSearchParams({ name })}` : deployRoute);
}

function remarkOn({ error, detail, state, wave, bytes, sent_bytes = 0 }: Rollout): string {
  if (state === "queued") return `wave ${wave}`;
  return error ?? detail ?? (bytes ? `${formatBytes(sent_bytes)} of ${formatBytes(bytes)} sent` : "");
}

function wavesLine({ name, version, wave, waves, stopped }: WavesView): string {
  const place = `${name} version ${version}: wave ${wave} of ${waves} has gone`;
  return printable(stopped ? `${place}, and the rollout has stopped. ${stopped}` : `${place}.`);
}

export async function showOrders(cli: Cli, name?: string): Promise<void> {
  const result = await readOrders(cli, name);
  const rows = result.rollouts.map((one) => {
    return [one.name, one.spoke, one.wanted ?? "none", one.running ?? "none", one.state, remarkOn(one)];
  });
  const listing = table(["name", "spoke", "wanted", "running", "state", "why"], rows, "Nothing is deployed.");
  cli.print(result, [listing, ...result.waves.map(wavesLine)].join("\n"));
}

async function withdraw(cli: Cli, name: string, options: AimOptions): Promise<void> {
  const body = { name, ...aimOf(options), dry_run: options.dryRun };
  const given = await cli.call<Given>("POST", `${ordersRoute}/withdraw`, body);
  cli.print(given, givenText(given, ["withdraw", "Withdrew"], `${name} from`));
}

export function addOrdersCommand(program: Command): void {
  const orders = program.command("orders").description("follow the orders that were given to spokes");
  orders
    .command("list [name]", { isDefault: true })
    .description("show how far each spoke has come with each order")
    .action(actionOn("hub", (cli, name?: string) => showOrders(cli, name)));
  const steps = { continue: "let a rollout's next wave go now", stop: "hold back a rollout's later waves" };
  for (const [step, description] of Object.entries(steps)) {
    const take = async (cli: Cli, name: string): Promise<void> => {
      const view = await cli.call<WavesView>("POST", `${ordersRoute}/${step}`, { name });
      cli.print(view, wavesLine(view));
    };
    orders.command(`${step} <name>`).description(description).action(actionOn("hub", take));
  }
  aimOptions(orders.command("withdraw <name>"))
    .description("remove what an order put on spokes, or call it off if they have not done it yet")
    .action(actionOn("hub", withdraw));
}
