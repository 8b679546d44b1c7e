// What is wrong now: alarms on the devices' readings, and alerts on the devices themselves.
import type { FC } from "hono/jsx";
import { formatCount, formatTime, plural } from "../../../src/platform/text/format.js";
import { Ago, Badge, Card, Empty, Notice, Prose, Table } from "../../../src/platform/web/parts.js";
import { fleetRoute } from "../../fleet/health/module.js";
import { severities } from "../../fleet/health/settings.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import { alarmsRoute } from "../data/pipeline-routes.js";
import { None } from "../detail/facts.js";
import { Pager } from "../layout.js";
import { type ConsoleApp, type Page, queryOf, spokeLink } from "../visit.js";
import type { OpenAlarm, OpenAlarms } from "./alarms.js";
import { Operations, operationsLink, pageSize, paging } from "./frame.js";

const alertsRoute = "/api/v1/alerts";
const mostValues = 6;

const pairsOf = (values: Record<string, string>): string[] =>
  Object.entries(values).map(([name, value]) => `${name} ${value}`);

const fleetFor = async ({ var: { client } }: Page): Promise<SpokeHealth[]> =>
  (await client.get<{ spokes: SpokeHealth[] }>(fleetRoute)).spokes;

const AlarmRow: FC<{ alarm: OpenAlarm; spoke?: SpokeHealth; now: number }> = ({ alarm, spoke, now }) => {
  const values = pairsOf(alarm.values);
  const more = values.length - mostValues;
  return (
    <tr>
      <th scope="row">
        <strong>{pairsOf(alarm.series).join(" · ") || alarm.table}</strong>
        {Object.keys(alarm.series).length > 0 && <small>{alarm.table}</small>}
      </th>
      <td>{alarm.reason === "stale" ? <Badge tone="warn">Gone quiet</Badge> : <Badge tone="bad">Raised</Badge>}</td>
      <td data-label="Spoke">
        {spoke ? <a href={spokeLink(alarm.spoke)}>{alarm.spoke}</a> : alarm.spoke}
        {spoke && (
          <small>
            heard <Ago time={spoke.last_seen_at} now={now} />
          </small>
        )}
      </td>
      <td data-label="Since">{alarm.since ? `${formatTime(alarm.since, "second")} UTC` : <None />}</td>
      <td data-label="Reading" class="wrap" title={more > 0 ? values.join("\n") : undefined}>
        {values.length > 0 ? values.slice(0, mostValues).join(" · ") : <None />}
        {more > 0 && <span class="muted"> and {plural(more, "more column")}</span>}
      </td>
    </tr>
  );
};

export function addTroublePages(app: ConsoleApp): void {
  app.get("/operations", async (c) => {
    const { client, caller, now } = c.var;
    const { offset } = queryOf(c, paging);
    const { alarms, total, tables } = await client.get<OpenAlarms>(alarmsRoute, { offset, limit: pageSize });
    const spokes = new Map((caller.scope?.databases ? [] : await fleetFor(c)).map((one) => [one.spoke_id, one]));
    const doubted = tables.filter(({ notices }) => notices.length > 0);
    return c.html(
      <Operations c={c} tab="Alarms">
        {doubted.map(({ table, notices }) => (
          <Notice tone="warn" message={`The alarms of ${table} may not be all here`} remedy={notices.join("\n")} />
        ))}
        <Card title={total > 0 && plural(total, "open alarm")}>
          {total === 0 ? (
            <Empty
              title={tables.length === 0 ? "No alarm has reached the hub" : "No open alarms in what has arrived"}
              hint="An alarm is open from the row that a pipeline's `alarm` step writes as `raised`, until its `cleared`."
            />
          ) : (
            <Table class="list" head={["Alarm", "State", "Spoke", "Since", "Reading that raised it"]}>
              {alarms.map((alarm) => (
                <AlarmRow alarm={alarm} spoke={spokes.get(alarm.spoke)} now={now} />
              ))}
            </Table>
          )}
          <Pager offset={offset} size={pageSize} total={total} linkTo={(at) => operationsLink("", { offset: at })} />
        </Card>
        {tables.length > 0 && (
          <small>Read from {tables.map(({ table, open }) => `${table} (${formatCount(open)} open)`).join(", ")}.</small>
        )}
      </Operations>,
    );
  });

  app.get("/operations/alerts", async (c) => {
    const { client, now } = c.var;
    const { offset } = queryOf(c, paging);
    type Fired = { spoke: string; kind: string; pipeline?: string; since: string };
    // Only a hub with `alerts.url` fires alerts. The conditions behind them are there in any case.
    const fired = client.may("GET", alertsRoute) ? (await client.get<{ alerts: Fired[] }>(alertsRoute)).alerts : [];
    const since = new Map(fired.map((one) => [`${one.spoke}/${one.kind}/${one.pipeline ?? ""}`, one.since]));
    const all = (await fleetFor(c)).flatMap(({ spoke_id, conditions }) =>
      conditions.map((one) => ({ ...one, spoke_id, since: since.get(`${spoke_id}/${one.kind}/${one.subject ?? ""}`) })),
    );
    all.sort((a, b) => severities[a.kind].localeCompare(severities[b.kind]));
    return c.html(
      <Operations c={c} tab="Alerts">
        <Card title={all.length > 0 && plural(all.length, "open alert")}>
          {all.length === 0 ? (
            <Empty title="No open alerts" hint="A spoke shows here when it goes silent, fails a run or falls behind." />
          ) : (
            <Table class="list" head={["Spoke", "Kind", "What is wrong", ...(fired.length > 0 ? ["Fired"] : [])]}>
              {all.slice(offset, offset + pageSize).map(({ spoke_id, kind, message, remedy, since }) => (
                <tr>
                  <th scope="row">
                    <a href={spokeLink(spoke_id)}>{spoke_id}</a>
                  </th>
                  <td>
                    <Badge tone={severities[kind] === "failing" ? "bad" : "warn"}>{kind.replace("_", " ")}</Badge>
                  </td>
                  <td class="wrap">
                    {message}
                    <small>
                      <Prose text={remedy} />
                    </small>
                  </td>
                  {fired.length > 0 && <td data-label="Fired">{since ? <Ago time={since} now={now} /> : <None />}</td>}
                </tr>
              ))}
            </Table>
          )}
          <Pager
            offset={offset}
            size={pageSize}
            total={all.length}
            linkTo={(at) => operationsLink("alerts", { offset: at })}
          />
        </Card>
      </Operations>,
    );
  });
}
