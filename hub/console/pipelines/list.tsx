import type { FC } from "hono/jsx";
import type { PipelineStatus } from "../../../src/pipeline/runs/status.js";
import { Ago, Badge, Card, Empty, LiveMark, Table, type Tone } from "../../../src/platform/web/parts.js";
import { deployRoute } from "../../fleet/orders/routes.js";
import { Layout, Pager } from "../layout.js";
import { listed, OrderTable } from "../orders/list.js";
import { rolloutsFor } from "../orders/versions.js";
import { type ConsoleApp, link, queryOf } from "../visit.js";
import { pageSize, paging } from "../watch/frame.js";
import { PipelinesHeading } from "./frame.js";

const choices = paging.extend({ own: paging.shape.offset });
const tones: Record<PipelineStatus["state"], Tone> = { ok: "good", paused: "off", failing: "bad", broken: "bad" };

const OwnRow: FC<{ status: PipelineStatus; now: number }> = ({ status, now }) => (
  <tr>
    <th scope="row">
      <strong>{status.name}</strong>
    </th>
    <td>
      <Badge tone={tones[status.state]}>{status.state}</Badge>
    </td>
    <td data-label="Last run">
      {status.last_run?.status} <Ago time={status.last_run?.at} now={now} />
    </td>
    <td class="wrap">{status.problems.join(" ") || status.description}</td>
  </tr>
);

export function addPipelineList(app: ConsoleApp): void {
  app.get("/pipelines", async (c) => {
    const { client, now } = c.var;
    if (!client.may("GET", deployRoute)) return c.redirect(link("/origins"));
    const { offset, own } = queryOf(c, choices);
    const deployed = (await listed(c, await rolloutsFor(c))).filter(({ kind }) => kind === "pipeline");
    const { pipelines } = await client.get<{ pipelines: PipelineStatus[] }>("/api/v1/pipelines");
    const add = client.may("POST", deployRoute) && (
      <a class="button primary" href={link("/deploy")}>
        New pipeline
      </a>
    );
    return c.html(
      <Layout c={c} title="Pipelines" section="Pipelines">
        <PipelinesHeading c={c} tab="Pipelines">
          <LiveMark />
        </PipelinesHeading>
        <div class="stack" data-live>
          <Card title="Deployed to spokes" aside={add}>
            {deployed.length === 0 ? (
              <Empty
                title="Nothing is deployed yet"
                hint="Write a pipeline here, try it on a sample, and roll it out."
              />
            ) : (
              <OrderTable of={deployed.slice(offset, offset + pageSize)} now={now} />
            )}
            <Pager
              offset={offset}
              size={pageSize}
              total={deployed.length}
              linkTo={(at) => link("/pipelines", { offset: at, own })}
            />
          </Card>
          {pipelines.length > 0 && (
            <Card title="On the hub" aside={<small>These are the files in its pipelines/ folder.</small>}>
              <Table class="list" head={["Name", "State", "Last run", "Notes"]}>
                {pipelines.slice(own, own + pageSize).map((status) => (
                  <OwnRow status={status} now={now} />
                ))}
              </Table>
              <Pager
                offset={own}
                size={pageSize}
                total={pipelines.length}
                linkTo={(at) => link("/pipelines", { offset, own: at })}
              />
            </Card>
          )}
        </div>
      </Layout>,
    );
  });
}
