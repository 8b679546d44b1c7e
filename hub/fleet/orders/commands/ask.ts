import { text } from "node:stream/consumers";
import { Argument, type Command } from "commander";
import { Fault } from "../../../../protocol/fault.js";
import { type AskSubject, askSubject } from "../../../../protocol/orders.js";
import { actionOn, type Cli } from "../../../../src/cli/cli.js";
import { printable } from "../../../../src/platform/text/format.js";
import type { Given } from "../give.js";
import { ordersRoute } from "../routes.js";
import type { Rollout } from "../status.js";
import { type AimOptions, aimOf, aimOptions, givenText } from "./aim.js";
import { readOrders } from "./orders.js";

type Answer = Pick<Rollout, "spoke" | "state"> & { artifact?: string; text: string };

async function answerOf(cli: Cli, { spoke, state, error, result }: Rollout): Promise<Answer> {
  const artifact = result?.artifact;
  if (typeof artifact !== "string") return { spoke, state, text: error ?? "It has not answered yet." };
  const route = `/api/v1/artifacts/${[spoke, ...artifact.split("/")].map(encodeURIComponent).join("/")}`;
  const content = await cli.stream("GET", route).then(text, (fault: unknown) => {
    if (Fault.from(fault).kind === "not_found") return `Its answer, ${artifact}, has not arrived yet.`;
    throw fault;
  });
  return { spoke, state, artifact, text: content };
}

async function showAnswers(cli: Cli, subject: AskSubject, options: AimOptions): Promise<void> {
  const plan = await cli.call<Given>("POST", `${ordersRoute}/ask`, { for: subject, ...aimOf(options), dry_run: true });
  const chosen = new Set(plan.spokes.map(({ spoke }) => spoke));
  const asked = (await readOrders(cli, plan.name)).rollouts.filter(({ spoke }) => chosen.has(spoke));
  if (asked.length === 0) {
    throw new Fault("not_found", "not_asked", `None of them was asked for ${subject}.`, "Ask without --answer first.");
  }
  const answers = [];
  const lines: string[] = [];
  for (const one of asked) {
    const answer = await answerOf(cli, one);
    answers.push(answer);
    lines.push(...(asked.length > 1 ? [`== ${one.spoke}`] : []), ...answer.text.trimEnd().split("\n"));
  }
  cli.print({ answers }, lines.map(printable).join("\n"));
}

async function ask(cli: Cli, subject: AskSubject, options: AimOptions & { answer?: boolean }): Promise<void> {
  if (options.answer) return showAnswers(cli, subject, options);
  const body = { for: subject, ...aimOf(options), dry_run: options.dryRun };
  const given = await cli.call<Given>("POST", `${ordersRoute}/ask`, body);
  const next = given.dry_run ? "" : "\nAdd --answer to this command to read what has come back.";
  cli.print(given, givenText(given, ["ask", "Asked"], `for the ${subject} of`) + next);
}

export function addAskCommand(program: Command): void {
  aimOptions(program.command("ask"))
    .addArgument(new Argument("<what>").choices(askSubject.options))
    .description("ask spokes for their recent logs, or for what doctor or status says there")
    .option("--answer", "show the last answers, and ask nothing")
    .action(actionOn("hub", ask));
}
