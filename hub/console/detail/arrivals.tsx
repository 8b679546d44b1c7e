import { formatBytes, formatCount, formatTime } from "../../../src/platform/text/format.js";
import { Ago, Card, Empty, Notice, Table } from "../../../src/platform/web/parts.js";
import { routeName } from "../../fleet/module.js";
import type { Conflict } from "../../query/provenance/conflicts.js";
import type { ImportView } from "../../receive/drives/history.js";
import type { GapPage } from "../../records/pages.js";
import { gapQuery } from "../data/routes.js";
import { Form, Pager } from "../layout.js";
import { queryOf, spokeLink } from "../visit.js";
import type { Tab } from "./frame.js";
import { spokeRoute } from "./frame.js";
import { StateBadge } from "./ledger.js";

export const gapsTab: Tab = async (c, { spoke_id, via }) => {
  const { client } = c.var;
  const asked = queryOf(c, gapQuery);
  const { gaps, total } = await client.get<GapPage>(`${spokeRoute(spoke_id)}/gaps`, asked);
  const isNarrowed = asked.table !== undefined || asked.from !== undefined;
  const mayFetch = !via && client.may("POST", "/api/v1/fetch");
  const span =
    asked.from !== undefined && asked.to !== undefined
      ? `, ${formatTime(asked.from)} to ${formatTime(asked.to)} UTC`
      : "";
  return (
    <Card
      title={`Gaps${asked.table ? ` in ${asked.table}` : ""}${span}`}
      aside={isNarrowed && <a href={spokeLink(spoke_id, "gaps")}>Show all</a>}
    >
      {c.req.query("asked") && (
        <div class="pad">
          <Notice tone="info" message="The spoke will be asked for it at its next contact or drive." urgent />
        </div>
      )}
      {gaps.length === 0 ? (
        <Empty title="No gaps" hint="The hub has every artifact that it has seen declared here." />
      ) : (
        <Table head={["Artifact", "Time (UTC)", "#Size", "State", "Why"]}>
          {gaps.map(({ path, at, size, state, reason }) => (
            <tr>
              <td class="wrap">{path}</td>
              <td>{formatTime(at)}</td>
              <td class="number">{formatBytes(size)}</td>
              <td>
                <StateBadge state={state} />
              </td>
              <td class="wrap">
                {reason}
                {state === "missing" && mayFetch && (
                  <Form c={c} action={spokeLink(spoke_id, "fetch")}>
                    <button type="submit" name="path" value={path}>
                      Ask for it now
                    </button>
                  </Form>
                )}
              </td>
            </tr>
          ))}
        </Table>
      )}
      <Pager
        offset={asked.offset}
        size={asked.limit}
        total={total}
        linkTo={(offset) => spokeLink(spoke_id, "gaps", { ...asked, offset })}
      />
    </Card>
  );
};

export const conflictsTab: Tab = async (c, { spoke_id }) => {
  const { client } = c.var;
  const all = await client.get<{ conflicts: Conflict[] }>("/api/v1/conflicts");
  const conflicts = all.conflicts.filter(({ spoke }) => spoke === spoke_id);
  const maySettle = client.may("POST", "/api/v1/conflicts/resolve");
  if (conflicts.length === 0) {
    return (
      <Card>
        <Empty
          title="No conflicts"
          hint="A conflict is a path that came twice with different content. The hub keeps both until you choose."
        />
      </Card>
    );
  }
  return conflicts.slice(0, 100).map(({ path, copies }) => (
    <Card title={path}>
      <Table head={["SHA-256", "#Size", "Received", "Route", "State", "Choice"]}>
        {copies.map(({ sha256, size, received_at, route, state }) => (
          <tr>
            <td title={sha256}>
              <code>{sha256.slice(0, 16)}</code>
            </td>
            <td class="number">{size === null ? "only on the spoke" : formatBytes(size)}</td>
            <td>
              <Ago time={received_at} now={c.var.now} />
            </td>
            <td>{routeName(route)}</td>
            <td>{state === "held" ? "In the tables" : "Set aside"}</td>
            <td>
              {maySettle && (
                <Form c={c} action={spokeLink(spoke_id, "settle")}>
                  <input type="hidden" name="path" value={path} />
                  <button type="submit" name="keep" value={sha256}>
                    Use this copy
                  </button>
                </Form>
              )}
            </td>
          </tr>
        ))}
      </Table>
    </Card>
  ));
};

export const bundlesRoute = "/api/v1/bundle-import/history";

export const bundlesTab: Tab = async (c, { spoke_id }) => {
  const { bundles } = await c.var.client.get<{ bundles: ImportView[] }>(
    `${bundlesRoute}/${encodeURIComponent(spoke_id)}`,
  );
  return (
    <Card title="Bundles">
      {bundles.length === 0 ? (
        <Empty title="No drives yet" hint="A courier runs `hubward export` on the device, and `hubward import` here." />
      ) : (
        <Table head={["Bundle", "Written", "Imported", "#Artifacts", "#Size", "Format", "From"]}>
          {bundles.map((bundle) => (
            <tr>
              <td>
                <code>{bundle.bundle_id}</code>
              </td>
              {[bundle.created_at, bundle.imported_at].map((time) => (
                <td>{time && formatTime(time)}</td>
              ))}
              <td class="number">{formatCount(bundle.file_count)}</td>
              <td class="number">{formatBytes(bundle.bytes_total)}</td>
              <td>{bundle.format}</td>
              <td class="wrap">{bundle.source}</td>
            </tr>
          ))}
        </Table>
      )}
    </Card>
  );
};
