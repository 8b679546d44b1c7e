import type { FC } from "hono/jsx";
import { z } from "zod";
import { formatCount, plural } from "../../../src/platform/text/format.js";
import { Card, Empty, Prose, Table } from "../../../src/platform/web/parts.js";
import { originsRoute } from "../data/pipeline-routes.js";
import { Layout, Pager } from "../layout.js";
import { orderLink } from "../orders/versions.js";
import { PipelinesHeading } from "../pipelines/frame.js";
import { type ConsoleApp, link, queryOf } from "../visit.js";
import { pageSize, paging } from "../watch/frame.js";
import type { Origin, TableOrigins } from "./origins.js";
import type { Root } from "./trace.js";

const choices = paging.extend({ table: z.string().max(600).optional() });
const mostSpokes = 5;

const originsLink = (table?: string, offset?: number): string => link("/origins", { table, offset });

/** What each kind is called where it has no name, and what the hub can say of it. */
const words: Record<Origin["kind"], [name: string, about: string]> = {
  pipeline: [
    "A pipeline",
    "The device's own pipeline. The hub lacks its text, so it knows only the sources that its runs record.",
  ],
  hub_pipeline: ["A pipeline", "A pipeline on the hub, by its present text. The hub keeps no ledger of its own runs."],
  buffer: [
    "Write API or MQTT",
    "No pipeline ran, and the files are named as the write buffer names them. Which of the two it was is not known.",
  ],
  hub: ["The hub itself", "Its write API, MQTT or one of its pipelines. It does not record which wrote a file."],
  file: ["Files in data/", "They were put in the spoke's `data/` folder. What made them is not known."],
  arc: ["No ledger", "They came with no ledger entry, as from an Arc device. What made them is not known."],
  unheard: ["Not known yet", "The record of the run that wrote them has not reached the hub."],
  view: ["This view", "Its SQL computes each column from the tables that it reads."],
};

const Name: FC<{ origin: Origin }> = ({ origin: { kind, pipeline, versions } }) =>
  pipeline && versions ? (
    <>
      <a href={orderLink(pipeline)}>{pipeline}</a> <span class="muted">version {versions.join(" or ")}</span>
    </>
  ) : (
    <>
      {pipeline ?? words[kind][0]}{" "}
      {pipeline && <span class="muted">on the {kind === "pipeline" ? "device" : "hub"}</span>}
    </>
  );

const Tables: FC<{ names: string[] }> = ({ names }) => (
  <>
    {names.map((name, at) => (
      <>
        {at > 0 && ", "}
        {/^hubward\./i.test(name) ? name : <a href={originsLink(name)}>{name}</a>}
      </>
    ))}
  </>
);

const Source: FC<{ root: Root; origin: Origin }> = ({ root: { step, kind, column, through, maybe }, origin }) => (
  <div>
    {maybe && <span class="muted">perhaps </span>}
    {column && (
      <>
        <code>{column}</code> of{" "}
      </>
    )}
    <strong>{step}</strong>
    {!step.startsWith(kind) && <span class="muted"> ({kind})</span>}
    {through.length > 0 && <span class="muted">, through {through.join(", ")}</span>}
    {origin.kind === "pipeline" && !origin.versions && <span class="muted">, or made by a later step</span>}
    {["sql", "rollup"].includes(kind) && origin.tables.length > 0 && (
      <>
        {" "}
        over <Tables names={origin.tables} />
      </>
    )}
  </div>
);

const Columns: FC<{ found: TableOrigins; offset: number }> = ({ found: { columns, origins }, offset }) => (
  <Table class="list origins" head={["Column", "Written by", "Source"]}>
    {columns.slice(offset, offset + pageSize).flatMap(({ name, type, unit, from }) =>
      (from.length > 0 ? from : [undefined]).map((way, at) => {
        const origin = way && origins[way.origin];
        return (
          <tr class={at > 0 ? "more" : undefined}>
            <th scope="row">
              <span class={at > 0 ? "unseen" : undefined}>
                <strong>{name}</strong>{" "}
                <span class="muted">{[type.toLowerCase(), unit].filter(Boolean).join(", ")}</span>
              </span>
            </th>
            <td>{origin ? <Name origin={origin} /> : <span class="muted">Not known</span>}</td>
            <td class="wrap">
              {origin && way.roots.length > 0 ? (
                way.roots.map((root) => <Source root={root} origin={origin} />)
              ) : origin?.tables.length ? (
                <>
                  a query over <Tables names={origin.tables} />
                </>
              ) : (
                <span class="muted">Not known</span>
              )}
            </td>
          </tr>
        );
      }),
    )}
  </Table>
);

const About: FC<{ origin: Origin }> = ({ origin }) => {
  const { kind, versions, spokes, read, tables, sql } = origin;
  return (
    <div class="run pad">
      <h3>
        <Name origin={origin} />
      </h3>
      <p class="muted">
        <Prose text={versions ? "Deployed from this hub. Its runs' digest matches that text." : words[kind][1]} />
      </p>
      {spokes.length > mostSpokes ? (
        <details>
          <summary>On {plural(spokes.length, "spoke")}</summary>
          {spokes.join(", ")}
        </details>
      ) : (
        spokes.length > 0 && <p>On {spokes.join(", ")}</p>
      )}
      {read.length > 0 && (
        <p>
          Its newest run read, among others: <code>{read.join(", ")}</code>
        </p>
      )}
      {tables.length > 0 && (
        <p>
          Reads <Tables names={tables} />
        </p>
      )}
      {sql && <pre class="excerpt">{sql}</pre>}
    </div>
  );
};

export function addOriginsPage(app: ConsoleApp): void {
  app.get("/origins", async (c) => {
    const { client } = c.var;
    const { table, offset } = queryOf(c, choices);
    const { tables } = await client.get<{ tables: string[] }>(`${originsRoute}/tables`);
    const chosen = table ?? tables[0];
    const found = chosen === undefined ? undefined : await client.get<TableOrigins>(originsRoute, { table: chosen });
    return c.html(
      <Layout c={c} title="Column origins" section="Pipelines">
        <PipelinesHeading c={c} tab="Column origins" />
        {!found ? (
          <Card>
            <Empty title="No tables yet" hint="When rows arrive, this shows where each of their columns comes from." />
          </Card>
        ) : (
          <>
            <form class="row chooser" method="get">
              <select name="table" aria-label="Table">
                {tables.map((name) => (
                  <option selected={name === found.table}>{name}</option>
                ))}
              </select>
              <button type="submit">Show</button>
            </form>
            <div class="beside">
              <Card title={found.table} aside={<small>{plural(found.columns.length, "column")}</small>}>
                <Columns found={found} offset={offset} />
                <Pager
                  offset={offset}
                  size={pageSize}
                  total={found.columns.length}
                  linkTo={(at) => originsLink(found.table, at)}
                />
              </Card>
              <Card title="What writes it">
                {found.origins.map((origin) => (
                  <About origin={origin} />
                ))}
                {found.looked < found.total && (
                  <footer>
                    From {formatCount(found.looked)} of its {formatCount(found.total)} artifacts: the newest, and the
                    newest of each set of columns from each spoke. An older writer of the same columns is not shown.
                  </footer>
                )}
              </Card>
            </div>
          </>
        )}
      </Layout>,
    );
  });
}
