// Reruns: giving one, and accepting or undoing the rows that it made.
import type { FC } from "hono/jsx";
import { z } from "zod";
import { Fault, parseOr } from "../../../protocol/fault.js";
import { badRequest } from "../../../src/platform/http/api.js";
import { formatTime, plural } from "../../../src/platform/text/format.js";
import { Badge, Card, Empty, List, type Tone } from "../../../src/platform/web/parts.js";
import { rerunsRoute } from "../../fleet/reruns/module.js";
import { notesOn } from "../../fleet/reruns/notes.js";
import type { Ordered } from "../../fleet/reruns/order.js";
import type { RerunState, RerunView } from "../../fleet/reruns/views.js";
import { addAction, type Fields, type Plan } from "../action.js";
import { None } from "../detail/facts.js";
import { Older } from "../layout.js";
import { done } from "../outcome.js";
import { type ConsoleApp, link, type Page, queryOf, spokeLink } from "../visit.js";
import { Operations, operationsLink, pageSize, paging } from "../watch/frame.js";
import { aimFields, aimForm, aimOf } from "./aim.js";
import { namesOf } from "./states.js";
import { orderLink } from "./versions.js";

type Verb = "accept" | "undo";

const mostListed = 10_000;
const rerunForm = aimForm.extend({ name: z.string().min(1), version: z.coerce.number().int().min(1) });

const looks: Record<RerunState, [Tone, string, ...Verb[]]> = {
  ordered: ["info", "ordered"],
  proposed: ["warn", "waits for an admin", "accept", "undo"],
  arriving: ["info", "arriving", "undo"],
  applied: ["good", "applied", "undo"],
  undone: ["off", "undone", "accept"],
  failed: ["bad", "failed"],
};
const verbsOf = ({ state }: RerunView): Verb[] => looks[state].slice(2) as Verb[];
const labelOf = (verb: Verb, { state }: RerunView): string =>
  verb === "accept" ? "Accept" : state === "applied" ? "Undo" : "Turn down";

const What: FC<{ of: RerunView }> = ({ of: { pipeline, of_version, since, ordered_by } }) => (
  <>
    <strong>{pipeline}</strong> {of_version && `version ${of_version} `}
    {since && `since ${formatTime(since)} UTC`}
    <small>{ordered_by ? `ordered by ${ordered_by}` : "started on the device"}</small>
  </>
);

async function named(c: Page, { id, spoke, pipeline }: Fields): Promise<RerunView> {
  const { reruns } = await c.var.client.get<{ reruns: RerunView[] }>(rerunsRoute, {
    spoke,
    pipeline,
    limit: mostListed,
  });
  const found = reruns.find((one) => one.id === id && one.spoke === spoke);
  if (found) return found;
  throw new Fault("not_found", "unknown_rerun", "There is no such rerun.", "See the list of reruns.");
}

function planOf(verb: Verb, rerun: RerunView): Plan {
  const { pipeline, spoke, state, rows = 0, replaces_rows, tables, awaited } = rerun;
  if (!verbsOf(rerun).includes(verb))
    throw new Fault("conflict", "plan_changed", `That rerun is now ${state}.`, "See the list of reruns.");
  const [fresh, old] = [plural(rows, "new row"), plural(replaces_rows, "old row")];
  const touched = [...tables, ...rerun.only_losing];
  const where = touched.length > 0 ? `In ${touched.join(", ")}, ` : "";
  const effects = {
    Accept: [
      `${where}${fresh} will take the place of ${old}, in one step${awaited > 0 ? ", once all have arrived" : ""}.`,
      "The old rows are retracted and not deleted, so this can be undone.",
      ...notesOn(rerun),
    ],
    Undo: [`${where}${old} will come back in place of ${fresh}, in one step.`, "It can be accepted again."],
    "Turn down": ["Its rows stay out of the tables, and the old ones stay in.", "It can still be accepted later."],
  };
  const label = labelOf(verb, rerun) as keyof typeof effects;
  return {
    title: `${label} the rerun of ${pipeline} on ${spoke}?`,
    warning: verb === "accept" && rows < replaces_rows ? "It has fewer rows than it replaces." : undefined,
    effects: effects[label],
    button: label,
    basis: JSON.stringify([state, rows, replaces_rows]),
  };
}

function addVerdict(app: ConsoleApp, verb: Verb): void {
  addAction(app, `/rerun/${verb}`, {
    needs: ["POST", `${rerunsRoute}/:id/${verb}`],
    section: "Operations",
    back: () => operationsLink("reruns"),
    plan: async (c, fields) => planOf(verb, await named(c, fields)),
    async run(c, fields) {
      const { id, spoke, state: before } = await named(c, fields);
      const route = `${rerunsRoute}/${encodeURIComponent(id)}/${verb}`;
      const { reruns } = await c.var.client.call<{ reruns: RerunView[] }>("POST", route, { spoke });
      const { state, rows = 0, replaces_rows = 0 } = reruns[0] ?? {};
      const [fresh, old] = [plural(rows, "new row"), plural(replaces_rows, "old row")];
      if (verb === "undo")
        return before === "applied"
          ? `Brought back ${old} in place of ${fresh}.`
          : "Turned it down. No row has changed.";
      return state === "applied"
        ? `Put ${fresh} in place of ${old}.`
        : "Accepted. The rows change once all have arrived.";
    },
  });
}

function addGiving(app: ConsoleApp): void {
  addAction(app, "/rerun", {
    needs: ["POST", rerunsRoute],
    section: "Pipelines",
    asks: Object.keys(aimForm.shape),
    back: (_, { name = "" }) => orderLink(name),
    async plan(c, fields) {
      const form = parseOr(rerunForm, fields, badRequest);
      const trial = { pipeline: form.name, of_version: form.version, labels: {}, dry_run: true };
      return {
        title: `Read again what ${form.name} version ${form.version} read?`,
        warning: (await c.var.client.call<Ordered>("POST", rerunsRoute, trial)).warning,
        effects: [
          "Each spoke reads it again with the version that it has in force, and sends the rows within its budget.",
          "They then take the place of the old rows, where their source was read again whole. That can be undone.",
        ],
        button: "Order the rerun",
        more: await aimFields(c, form),
      };
    },
    async run(c, fields) {
      const form = parseOr(rerunForm, fields, badRequest);
      const request = { pipeline: form.name, of_version: form.version, ...aimOf(form) };
      const { spokes } = await c.var.client.call<Ordered>("POST", rerunsRoute, request);
      return done(c, operationsLink("reruns"), `Ordered a rerun of ${form.name} on ${namesOf(spokes)}.`);
    },
  });
}

export function addRerunPages(app: ConsoleApp): void {
  addGiving(app);
  for (const verb of ["accept", "undo"] as const) addVerdict(app, verb);
  app.get("/operations/reruns", async (c) => {
    const { client } = c.var;
    const { offset } = queryOf(c, paging);
    const end = offset + pageSize;
    const { reruns } = await client.get<{ reruns: RerunView[] }>(rerunsRoute, { limit: Math.min(end + 1, mostListed) });
    const mayDecide = client.may("POST", `${rerunsRoute}/:id/accept`);
    const rows = reruns.slice(offset, end).map((one) => {
      const { id, spoke, pipeline, state, rows, replaces_rows } = one;
      const actions = (mayDecide ? verbsOf(one) : []).map((verb) => (
        <a class="button" href={link(`/rerun/${verb}`, { id, spoke, pipeline })}>
          {labelOf(verb, one)}…
        </a>
      ));
      return [
        <What of={one} />,
        <a href={spokeLink(spoke)}>{spoke}</a>,
        <Badge tone={looks[state][0]}>{looks[state][1]}</Badge>,
        rows === undefined ? <None /> : `${plural(rows, "new row")} for ${plural(replaces_rows, "old row")}`,
        notesOn(one).map((note) => <div>{note}</div>),
        actions.length > 0 && <div class="row verdicts">{actions}</div>,
      ];
    });
    return c.html(
      <Operations c={c} tab="Reruns">
        <Card>
          {rows.length === 0 ? (
            <Empty
              title="No reruns"
              hint="To repair what a bad version wrote, choose Rerun beside it on its pipeline's page."
            />
          ) : (
            <List head={["Pipeline", "Spoke", "State", "Rows", "~", ""]} rows={rows} />
          )}
          <Older
            newest={offset > 0 && operationsLink("reruns")}
            older={reruns.length > end && operationsLink("reruns", { offset: end })}
          />
        </Card>
      </Operations>,
    );
  });
}
