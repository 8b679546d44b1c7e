import { Hono } from "hono";
import type { FC, PropsWithChildren } from "hono/jsx";
import { Fault } from "../../protocol/fault.js";
import { presentedToken } from "../../src/platform/auth/access.js";
import { Client } from "../../src/platform/http/client.js";
import type { ApiContext, ApiEnv } from "../../src/platform/http/context.js";
import type { Pulse } from "../../src/platform/pulse.js";
import { Assets, pageHeaders } from "../../src/platform/web/assets.js";
import { Document, LiveMark } from "../../src/platform/web/parts.js";
import type { SpokeNode } from "../node.js";
import { judgeLeaving, waitingOn } from "./delivery.js";
import type { Status } from "./facts.js";
import { FileRhythms } from "./file-rhythms.js";
import { Overview } from "./overview.js";
import { sensorsOf } from "./sensors.js";
import { Surveys } from "./series/surveys.js";

const assets = new Assets("/assets", ["page.css", "page.js", "icon.svg"]);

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

/** The name matters too: a site that points its own name at 127.0.0.1 must not get the page through a browser here. */
function isOnThisMachine(c: ApiContext): boolean {
  const isLoopback = /^(::ffff:)?127\.|^::1$/.test(c.env?.incoming?.socket.remoteAddress ?? "");
  const isProxied = c.req.header("x-forwarded-for") ?? c.req.header("forwarded");
  return isLoopback && !isProxied && /^(localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/.test(c.req.header("host") ?? "");
}

export interface Page {
  app: Hono<ApiEnv>;
  close(): Promise<void>;
}

export function openPage(node: SpokeNode, writes: () => Map<string, Pulse>): Page {
  const { clock } = node.system;
  const rhythms = new FileRhythms(node.outbox);
  const surveys = new Surveys(node);
  const app = new Hono<ApiEnv>().use(pageHeaders);
  app.get("/assets/:name", (c) => assets.serve(c));
  app.get("/", async (c) => {
    const visitor = isOnThisMachine(c) ? { name: "page", level: "read" as const } : { token: presentedToken(c) ?? "" };
    try {
      const status = await new Client(node.api, c, visitor).get<Status>("/api/v1/status");
      const usesNetwork = node.uplink.settings.enabled;
      const files = await rhythms.get();
      const answers = {
        sensors: sensorsOf(status, { files, writes: writes(), surveys: surveys.get(files) }, clock.now()),
        leaving: judgeLeaving(status, usesNetwork),
        waiting: await waitingOn(node, status),
      };
      return await c.html(
        <Frame id={node.id}>
          <Overview {...answers} status={status} usesNetwork={usesNetwork} now={clock.now()} />
        </Frame>,
      );
    } catch (error) {
      const { kind, message, remedy, status } = Fault.from(error);
      if (kind !== "unauthenticated") return c.text(`${message} ${remedy}`, status);
      c.header("www-authenticate", 'Basic realm="Hubward"');
      return c.text("Sign in with any name, and a read token as the password. `hubward tokens add` makes one.", 401);
    }
  });
  return { app, close: () => surveys.close() };
}
