import type { FC } from "hono/jsx";
import { z } from "zod";
import { formatBytes, formatCount } from "../../../src/platform/text/format.js";
import { Ago, Card, Empty, LiveMark, Table } from "../../../src/platform/web/parts.js";
import { healths } from "../../fleet/health/health.js";
import { fleetRoute } from "../../fleet/health/module.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import { spokesRoute } from "../../fleet/registry/module.js";
import { Budget, Disk, HealthBadge, labelsOf, None, routeOf, Skew } from "../detail/facts.js";
import { Layout, Pager, Search } from "../layout.js";
import { type ConsoleApp, link, queryOf, spokeLink } from "../visit.js";

const pageSize = 100;
const reasonsShown = 2;
const choices = z.object({
  q: z.string().max(200).default(""),
  health: z.enum(healths).optional(),
  offset: z.coerce.number().int().min(0).default(0),
});

const pendingText = "New secret not taken yet";

/** Every word must be somewhere in what is known of the spoke. */
function matches(spoke: SpokeHealth, words: string[]): boolean {
  const troubles = spoke.conditions.flatMap(({ kind, message }) => [kind, message]);
  const known = [spoke.spoke_id, spoke.name, spoke.health, spoke.vitals?.version, routeOf(spoke)];
  if (spoke.secret_pending) known.push(pendingText);
  const text = [...known, ...labelsOf(spoke), ...troubles].join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

function reasonsOf({ conditions, health, last_seen_at, secret_pending }: SpokeHealth): string[] {
  const reasons = conditions.slice(0, reasonsShown).map(({ message }) => message);
  if (conditions.length > reasonsShown) reasons.push(`and ${conditions.length - reasonsShown} more`);
  if (health === "waiting") reasons.push(last_seen_at ? "Its new device has not joined yet" : "Not heard from yet");
  return secret_pending ? [...reasons, pendingText] : reasons;
}

const Row: FC<{ spoke: SpokeHealth; now: number }> = ({ spoke, now }) => (
  <tr>
    <th scope="row">
      <a href={spokeLink(spoke.spoke_id)}>{spoke.spoke_id}</a>
      <small>{[...(spoke.name === spoke.spoke_id ? [] : [spoke.name]), ...labelsOf(spoke)].join(" · ")}</small>
    </th>
    <td>
      <HealthBadge health={spoke.health} />
      {reasonsOf(spoke).map((reason) => (
        <small>{reason}</small>
      ))}
    </td>
    <td data-label="Last contact">
      <Ago time={spoke.last_seen_at} now={now} />
      <small>{routeOf(spoke)}</small>
    </td>
    <td data-label="Backlog">
      {spoke.missing + spoke.unseen_entries === 0 ? <None /> : formatCount(spoke.missing)}
      {spoke.missing > 0 && <small>{formatBytes(spoke.missing_bytes)}</small>}
      {spoke.unseen_entries > 0 && <small>+{formatCount(spoke.unseen_entries)} entries unseen</small>}
    </td>
    <td data-label="Clock">
      <Skew spoke={spoke} />
    </td>
    <td data-label="Disk">
      <Disk spoke={spoke} />
    </td>
    <td data-label="Budget">
      <Budget spoke={spoke} />
    </td>
    <td data-label="Version">{spoke.vitals?.version ?? <None />}</td>
  </tr>
);

export function addFleetPage(app: ConsoleApp): void {
  app.get("/", async (c) => {
    const { client, caller, now } = c.var;
    if (caller.scope?.databases) return c.redirect(link("/query"));
    const { q, health, offset } = queryOf(c, choices);
    const { spokes } = await client.get<{ spokes: SpokeHealth[] }>(fleetRoute);
    const words = q.toLowerCase().split(/\s+/).filter(Boolean);
    const found = words.length > 0 ? spokes.filter((spoke) => matches(spoke, words)) : spokes;
    const chosen = found.filter((spoke) => !health || spoke.health === health);
    const add = client.may("POST", spokesRoute) && (
      <a class="button primary" href={link("/add")}>
        Add a spoke
      </a>
    );
    const total = (field: "held" | "held_bytes" | "missing"): number =>
      spokes.reduce((sum, spoke) => sum + spoke[field], 0);

    return c.html(
      <Layout c={c} title="Fleet" section="Fleet">
        <div class="row">
          <h1>Fleet</h1>
          <LiveMark />
          <span class="push" />
          <Search label="Search names, labels, problems" value={q} keep={{ health }} />
          {add}
        </div>
        <div class="stack" data-live>
          <nav class="tiles" aria-label="Spokes by health">
            {[undefined, ...healths].map((one) => (
              <a href={link("", { q, health: one })} aria-current={one === health ? "true" : undefined}>
                {one ? <HealthBadge health={one} /> : <span class="muted">All spokes</span>}
                <b>{formatCount(found.filter((spoke) => !one || spoke.health === one).length)}</b>
              </a>
            ))}
          </nav>
          <Card>
            {spokes.length === 0 ? (
              <Empty
                title="No spokes yet"
                hint="A spoke runs on each device. Adding one gives you the command that joins it."
              >
                {add}
              </Empty>
            ) : chosen.length === 0 ? (
              <Empty
                title="No spoke matches"
                hint="Search by ID, name, version or problem, or by a label as `key=value`."
              >
                <a href={link()}>Show all spokes</a>
              </Empty>
            ) : (
              <Table
                class="fleet"
                head={["Spoke", "Health", "Last contact", "Backlog", "Clock", "Disk", "Budget", "Version"]}
              >
                {chosen.slice(offset, offset + pageSize).map((spoke) => (
                  <Row spoke={spoke} now={now} />
                ))}
              </Table>
            )}
            <Pager
              offset={offset}
              size={pageSize}
              total={chosen.length}
              linkTo={(at) => link("", { q, health, offset: at })}
            />
          </Card>
          {spokes.length > 0 && (
            <small>
              Artifacts held: {formatCount(total("held"))} ({formatBytes(total("held_bytes"))}). Declared and still to
              come: {formatCount(total("missing"))}.
            </small>
          )}
        </div>
      </Layout>,
    );
  });
}
