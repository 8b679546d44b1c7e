// One order: how far each spoke has come with it, and its versions.
import type { FC } from "hono/jsx";
import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { isErrand } from "../../../protocol/orders.js";
import { formatBytes, formatTime, plural } from "../../../src/platform/text/format.js";
import { Card, Empty, LiveMark, Table } from "../../../src/platform/web/parts.js";
import { deployRoute } from "../../fleet/orders/routes.js";
import type { Rollout } from "../../fleet/orders/status.js";
import { None } from "../detail/facts.js";
import { Layout, Pager } from "../layout.js";
import { EditorScript } from "../pipelines/frame.js";
import { type ConsoleApp, link, queryOf, spokeLink } from "../visit.js";
import { operationsLink, pageSize, paging } from "../watch/frame.js";
import { pairsOf } from "./aim.js";
import { namesOf, StateBadge, Tally, worstFirst } from "./states.js";
import { inForce, isWritten, orderLink, ordersFor, type Version, versionsFor } from "./versions.js";
import { WavesNotice } from "./waves.js";
import { canWithdraw, withdrawRoute } from "./withdraw.js";

const { offset: count } = paging.shape;
const choices = z.object({ name: z.string().min(1).max(300), offset: count, older: count, given: count });
const versionsShown = 10;

function remarkOn({ error, detail, bytes, sent_bytes = 0 }: Rollout): string | undefined {
  if (bytes) return `${formatBytes(sent_bytes)} of ${formatBytes(bytes)} have gone by link.`;
  return [error, detail].filter(Boolean).join(" ");
}

const numbered = (version?: number): ReturnType<FC> | string => (version ? `version ${version}` : <None />);

const SpokeRow: FC<{ of: Rollout; mayWithdraw: boolean; hasVersions: boolean }> = ({
  of,
  mayWithdraw,
  hasVersions,
}) => {
  const { name, kind, spoke, wanted, running, wave, result } = of;
  const hasAnswer = kind === "ask" && result?.artifact !== undefined;
  return (
    <tr>
      <th scope="row">
        <a href={spokeLink(spoke)}>{spoke}</a>
        {wave && <small>wave {wave}</small>}
      </th>
      <td>
        <StateBadge of={of} />
      </td>
      {hasVersions && <td data-label="Has">{numbered(running)}</td>}
      {hasVersions && <td data-label="Is to have">{numbered(wanted)}</td>}
      <td class="wrap">{remarkOn(of)}</td>
      <td class="number">
        {hasAnswer && (
          <a href={link("/order/answer", { name, spoke })} aria-label={`Read the answer of ${spoke}`}>
            Read the answer
          </a>
        )}
        {kind === "rerun" && of.state === "applied" && <a href={operationsLink("reruns")}>See its rows</a>}
        {mayWithdraw && canWithdraw(of) && (
          <a href={link("/order/withdraw", { name, spoke })} aria-label={`Withdraw from ${spoke}`}>
            Withdraw…
          </a>
        )}
      </td>
    </tr>
  );
};

const VersionRow: FC<{ one: Version; holders?: number; isLatest: boolean }> = ({ one, holders, isLatest }) => {
  const { name, version, kind, text, labels, spokes, files = [], created_at, created_by } = one;
  const hasText = text !== null && isWritten(kind);
  return (
    <tr>
      <th scope="row">
        <strong>Version {version}</strong>
        {text === null && <small>a withdrawal</small>}
        {files.length > 0 && (
          <small>{`${plural(files.length, "file")}, ${formatBytes(files.reduce((sum, { size }) => sum + size, 0))}`}</small>
        )}
      </th>
      <td data-label="In force on">{holders ? plural(holders, "spoke") : <None />}</td>
      <td data-label="Aimed at" class="wrap">
        {spokes ? namesOf(spokes.map((spoke) => ({ spoke }))) : pairsOf(labels).join(" ") || "all spokes"}
      </td>
      <td data-label="Given">
        {formatTime(created_at)} UTC <small>by {created_by}</small>
      </td>
      <td class="wrap number">
        {hasText && (
          <a class="button quiet" href={link("/deploy", { name, version })} aria-label={`Open version ${version}`}>
            Open
          </a>
        )}{" "}
        {hasText && kind === "pipeline" && (
          <a
            class="button quiet"
            href={link("/rerun", { name, version })}
            aria-label={`Rerun what version ${version} read`}
          >
            Rerun…
          </a>
        )}{" "}
        {hasText && !isLatest && (
          <a
            class="button"
            href={link("/deploy/back", { name, version })}
            aria-label={`Roll back to version ${version}`}
          >
            Roll back…
          </a>
        )}
      </td>
    </tr>
  );
};

export function addOrderPage(app: ConsoleApp): void {
  app.get("/order", async (c) => {
    const { client } = c.var;
    const { name, offset, older, given } = queryOf(c, choices);
    const [{ rollouts, waves }, versions] = [await ordersFor(c, name), await versionsFor(c, name)];
    const { kind } = versions[0] ?? rollouts[0] ?? {};
    if (!kind) throw new Fault("not_found", "unknown_deploy", `No spoke has ${name}.`, "See the list of orders.");
    const running = inForce(rollouts.sort(worstFirst));
    const [mayWithdraw, hasVersions] = [client.may("POST", withdrawRoute), !isErrand(kind)];
    const givenText = versions.find(({ version }) => version === given)?.text;
    return c.html(
      <Layout c={c} title={name} section={kind === "pipeline" ? "Pipelines" : "Operations"}>
        <div class="row">
          <h1>{name}</h1>
          <LiveMark />
          <span class="push" />
          {mayWithdraw && rollouts.some(canWithdraw) && (
            <a class="button" href={link("/order/withdraw", { name })}>
              Withdraw from all…
            </a>
          )}
          {isWritten(kind) && client.may("POST", deployRoute) && (
            <a class="button primary" href={link("/deploy", { name })}>
              Edit
            </a>
          )}
        </div>
        {givenText && <span hidden data-given={givenText} data-name={name} />}
        {givenText && <EditorScript />}
        <div class="stack" data-live>
          {waves.map((view) => (
            <WavesNotice c={c} of={view} />
          ))}
          <Card title={hasVersions ? "Who has it" : "Who has done it"} aside={<Tally of={rollouts} />}>
            {rollouts.length === 0 ? (
              <Empty title="No spoke has it" hint="It has been withdrawn, or its spokes have been removed." />
            ) : (
              <Table
                class="list"
                head={["Spoke", "State", ...(hasVersions ? ["Has", "Is to have"] : []), "Remark", "#Actions"]}
              >
                {rollouts.slice(offset, offset + pageSize).map((one) => (
                  <SpokeRow of={one} mayWithdraw={mayWithdraw} hasVersions={hasVersions} />
                ))}
              </Table>
            )}
            <Pager
              offset={offset}
              size={pageSize}
              total={rollouts.length}
              linkTo={(at) => orderLink(name, { offset: at, older })}
            />
          </Card>
          {hasVersions && versions.length > 0 && (
            <Card title="Versions">
              <Table class="list" head={["Version", "In force on", "Aimed at", "Given", "#Actions"]}>
                {versions.slice(older, older + versionsShown).map((one) => (
                  <VersionRow one={one} holders={running.get(one.version)} isLatest={one === versions[0]} />
                ))}
              </Table>
              <Pager
                offset={older}
                size={versionsShown}
                total={versions.length}
                linkTo={(at) => orderLink(name, { offset, older: at })}
              />
            </Card>
          )}
        </div>
      </Layout>,
    );
  });
}
