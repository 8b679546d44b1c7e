import type { Child } from "hono/jsx";
import type { z } from "zod";
import { formatBytes, formatCount, formatTime, plural } from "../../../src/platform/text/format.js";
import { holdText } from "../../../src/platform/text/holds.js";
import { Card, Empty, List } from "../../../src/platform/web/parts.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import { waitTexts } from "../../query/completeness/waits.js";
import type { GapPage, SourceGapPage } from "../../records/pages.js";
import { ActionButton } from "../action.js";
import { gapQuery, offset } from "../data/routes.js";
import { Form, Pager } from "../layout.js";
import { done } from "../outcome.js";
import { type ConsoleApp, type Page, queryOf, spokeLink } from "../visit.js";
import { addSpokeAction, spokeRoute, type Tab } from "./frame.js";
import { StateBadge } from "./ledger.js";

const fetchRoute = "/api/v1/fetch";
/** The most that the route asks for at once. */
const mostAsked = 1000;
const choices = gapQuery.extend({ source_offset: offset });
type Asked = z.infer<typeof choices>;

const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

async function artifacts(c: Page, { spoke_id, via, missing }: SpokeHealth, asked: Asked): Promise<Child> {
  const { client } = c.var;
  const { gaps, total } = await client.get<GapPage>(`${spokeRoute(spoke_id)}/gaps`, asked);
  const isNarrowed = asked.table !== undefined || asked.from !== undefined;
  const mayFetch = !via && client.may("POST", fetchRoute);
  const span =
    asked.from !== undefined && asked.to !== undefined
      ? `, ${formatTime(asked.from)} to ${formatTime(asked.to)} UTC`
      : "";
  const askAll = mayFetch && missing > 1 && missing <= mostAsked && (
    <ActionButton to={spokeLink(spoke_id, "fetch-all")}>Ask for all…</ActionButton>
  );
  return (
    <Card
      title={`Gaps${asked.table ? ` in ${asked.table}` : ""}${span}`}
      aside={isNarrowed ? <a href={spokeLink(spoke_id, "gaps")}>Show all</a> : askAll}
    >
      {total === 0 ? (
        <Empty title="No artifacts are missing" hint="The hub has every artifact that it has seen declared here." />
      ) : (
        <List
          head={["~Artifact", "Time (UTC)", "#Size", "State", "~Why", ""]}
          rows={gaps.map(({ path, at, size, state, reason }) => [
            path,
            formatTime(at),
            formatBytes(size),
            <StateBadge state={state} />,
            state === "conflict"
              ? "Its path came before, with other content"
              : sentence(reason ?? "The spoke has given no reason. It may be on its way"),
            state === "missing" && mayFetch && (
              <Form c={c} action={spokeLink(spoke_id, "fetch", asked)}>
                <button type="submit" name="path" value={path}>
                  Ask for it now
                </button>
              </Form>
            ),
          ])}
        />
      )}
      <Pager
        offset={asked.offset}
        size={asked.limit}
        total={total}
        linkTo={(at) => spokeLink(spoke_id, "gaps", { ...asked, offset: at })}
      />
    </Card>
  );
}

async function lossesAtSource(c: Page, { spoke_id }: SpokeHealth, asked: Asked): Promise<Child> {
  const route = `${spokeRoute(spoke_id)}/source-gaps`;
  const { gaps, total } = await c.var.client.get<SourceGapPage>(route, { ...asked, offset: asked.source_offset });
  if (total === 0) return null;
  return (
    <Card title="Lost at the source">
      <List
        head={["~Source", "From (UTC)", "Until (UTC)", "#Rows", "~Why"]}
        rows={gaps.map(({ source, from, until, rows, reason }) => [
          source,
          from === null ? "not known" : formatTime(from, "second"),
          formatTime(until, "second"),
          rows === null ? "not known" : formatCount(rows),
          sentence(reason),
        ])}
      />
      <Pager
        offset={asked.source_offset}
        size={asked.limit}
        total={total}
        linkTo={(at) => spokeLink(spoke_id, "gaps", { ...asked, source_offset: at })}
      />
    </Card>
  );
}

function undeclared({ holds = [] }: SpokeHealth): Child {
  // What waits for a link is declared, and is listed with its reason.
  const kept = holds.filter((hold) => waitTexts([hold]).length === 0);
  if (kept.length === 0) return null;
  return (
    <Card title="Not declared yet" aside={<small>As the spoke said at its last contact</small>}>
      <List
        head={["~Why", "~Tables", "Since (UTC)"]}
        rows={kept.map((hold) => [
          sentence(holdText(hold)),
          hold.tables?.join(", ") ?? "any",
          hold.since && formatTime(hold.since),
        ])}
      />
    </Card>
  );
}

export const gapsTab: Tab = async (c, spoke) => {
  const asked = queryOf(c, choices);
  return [await artifacts(c, spoke, asked), await lossesAtSource(c, spoke, asked), undeclared(spoke)];
};

export function addGapActions(app: ConsoleApp): void {
  const ask = (c: Page, artifact: string): Promise<{ paths: string[] }> =>
    c.var.client.call("POST", fetchRoute, { artifact });

  app.post("/spokes/:id/fetch", async (c) => {
    const [id, { path }] = [c.req.param("id"), c.var.form];
    await ask(c, `${id}/${path}`);
    const text = `${id} will be asked for ${path} at its next contact or drive.`;
    return done(c, spokeLink(id, "gaps", queryOf(c, choices)), text);
  });

  addSpokeAction(app, "fetch-all", {
    needs: ["POST", fetchRoute],
    tab: "gaps",
    plan: ({ spoke_id, missing, missing_bytes }) => ({
      title: `Ask ${spoke_id} for all that is missing?`,
      effects: [
        `That is ${formatBytes(missing_bytes)} in ${plural(missing, "artifact")}.`,
        "They become urgent, so a metered link will carry them too, as far as its budget goes.",
      ],
      button: "Ask for them",
      basis: `${missing} ${missing_bytes}`,
    }),
    async run(c, { spoke_id }) {
      const { paths } = await ask(c, `${spoke_id}/`);
      return `${spoke_id} will be asked for ${plural(paths.length, "artifact")} at its next contact or drive.`;
    },
  });
}
