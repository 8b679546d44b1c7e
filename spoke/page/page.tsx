import { Hono } from "hono";
import type { FC, PropsWithChildren } from "hono/jsx";
import type { Hold } from "../../protocol/declaration.js";
import { Fault } from "../../protocol/fault.js";
import type { DeliveryStatus } from "../../src/delivery/status.js";
import type { PipelineStatus } from "../../src/pipeline/runs/status.js";
import { presentedToken } from "../../src/platform/auth/access.js";
import { Client } from "../../src/platform/http/client.js";
import type { ApiContext, ApiEnv } from "../../src/platform/http/context.js";
import { formatBytes, formatCount, formatTime, plural } from "../../src/platform/text/format.js";
import { holdText } from "../../src/platform/text/holds.js";
import { Assets, pageHeaders } from "../../src/platform/web/assets.js";
import { Ago, Badge, Card, Document, Empty, LiveMark, Notice, Stat, Table } from "../../src/platform/web/parts.js";
import type { SpokeNode } from "../node.js";

type Status = DeliveryStatus & {
  healthy: boolean;
  problems: string[];
  holds: Omit<Hold, "since">[];
  pipelines: PipelineStatus[];
  storage: { used_bytes: number; free_bytes: number };
};

const assets = new Assets("/assets", ["page.css", "page.js", "icon.svg"]);
const pipelineTones = { ok: "good", paused: "off", failing: "bad", broken: "bad" } as const;

/** The holds that mean rows are on this device and not on the hub. Problems and the outbox have their own notices. */
const keptReasons = ["buffered", "running", "settling", "open_window", "quarantined", "unreadable"];

const Frame: FC<PropsWithChildren<{ id: string }>> = ({ id, children }) => (
  <Document title={id} style={assets.url("page.css")} script={assets.url("page.js")} icon={assets.url("icon.svg")}>
    <header class="bar">
      <span class="brand">
        <img src={assets.url("icon.svg")} width={26} height={26} alt="" />
        Hubward <span>{id}</span>
      </span>
      <span class="push" />
      <LiveMark />
    </header>
    <main class="narrow" data-live>
      {children}
    </main>
  </Document>
);

const Overview: FC<{ status: Status; now: number }> = ({ status, now }) => {
  const { waiting, last_error, pipelines, storage } = status;
  const unsent = status.pending + status.in_flight + status.exported;
  const kept = status.holds.filter(({ reason }) => keptReasons.includes(reason));
  return (
    <>
      <h1>
        {!status.healthy
          ? "This device needs attention"
          : unsent + kept.length > 0
            ? "Data is waiting to be delivered"
            : status.skipped > 0
              ? "Everything else is delivered"
              : "Everything is delivered"}
      </h1>
      {status.problems.map((problem) => (
        <Notice tone="bad" message={problem} remedy="`hubward doctor` says more." />
      ))}
      {status.skipped > 0 && (
        <Notice
          tone="warn"
          message={`${plural(status.skipped, "artifact was", "artifacts were")} lost, and will not reach the hub.`}
          remedy="`hubward outbox --state skipped` says why."
        />
      )}
      {kept.map((hold) => (
        <Notice tone="info" message={`Not delivered yet: ${holdText(hold)}.`} />
      ))}
      {waiting && <Notice tone="info" message={waiting.message} remedy={waiting.remedy} />}
      {last_error && last_error.code !== waiting?.reason && (
        <Notice tone="warn" message={last_error.message} remedy={last_error.remedy} />
      )}
      <dl class="stats">
        <Stat label="Waiting" note={formatBytes(status.pending_bytes)}>
          {formatCount(unsent)}
        </Stat>
        <Stat label="Oldest waiting">
          {status.oldest_unsent_at ? <Ago time={status.oldest_unsent_at} now={now} /> : "none"}
        </Stat>
        <Stat label="Last contact" note={`with ${status.hub_id}`}>
          <Ago time={status.last_contact_at} now={now} />
        </Stat>
        <Stat label="Free disk" note={`${formatBytes(storage.used_bytes)} of data kept`}>
          {formatBytes(storage.free_bytes)}
        </Stat>
      </dl>
      <Card title="Pipelines">
        {pipelines.length === 0 ? (
          <Empty title="No pipelines" hint="Files in `data/` ship as they are. `hubward new FILE` drafts a pipeline." />
        ) : (
          <Table head={["Pipeline", "State", "Last run", "Notes"]}>
            {pipelines.map(({ name, state, last_run, problems }) => (
              <tr>
                <th scope="row">{name}</th>
                <td>
                  <Badge tone={pipelineTones[state]}>{state}</Badge>
                </td>
                <td>
                  <Ago time={last_run?.at} now={now} />
                </td>
                <td class="wrap">{problems.join(" ")}</td>
              </tr>
            ))}
          </Table>
        )}
        <footer>The device's clock says {formatTime(now)} UTC.</footer>
      </Card>
    </>
  );
};

/** The name matters too: a site that points its own name at 127.0.0.1 must not get the page through a browser here. */
function isOnThisMachine(c: ApiContext): boolean {
  const isLoopback = /^(::ffff:)?127\.|^::1$/.test(c.env?.incoming?.socket.remoteAddress ?? "");
  const isProxied = c.req.header("x-forwarded-for") ?? c.req.header("forwarded");
  return isLoopback && !isProxied && /^(localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/.test(c.req.header("host") ?? "");
}

export function pageApp(node: SpokeNode): Hono<ApiEnv> {
  const app = new Hono<ApiEnv>().use(pageHeaders);
  app.get("/assets/:name", (c) => assets.serve(c));
  app.get("/", async (c) => {
    const visitor = isOnThisMachine(c) ? { name: "page", level: "read" as const } : { token: presentedToken(c) ?? "" };
    try {
      const status = await new Client(node.api, c, visitor).get<Status>("/api/v1/status");
      return await c.html(
        <Frame id={node.id}>
          <Overview status={status} now={node.system.clock.now()} />
        </Frame>,
      );
    } catch (error) {
      const { kind, message, remedy, status } = Fault.from(error);
      if (kind !== "unauthenticated") return c.text(`${message} ${remedy}`, status);
      c.header("www-authenticate", 'Basic realm="Hubward"');
      return c.text("Sign in with any name, and a read token as the password. `hubward tokens add` makes one.", 401);
    }
  });
  return app;
}
