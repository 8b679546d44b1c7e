import { Hono } from "hono";
import { Fault } from "../../protocol/fault.js";
import { pageHeaders } from "../../src/platform/web/assets.js";
import { Card, Empty } from "../../src/platform/web/parts.js";
import type { HubNode } from "../receive/node.js";
import { addFetchAction } from "./chart/fetch.js";
import { assets, Bare, Layout } from "./layout.js";
import { addAuditPage } from "./pages/audit.js";
import { addCoveragePage } from "./pages/coverage.js";
import { addEnrolPages } from "./pages/enrol.js";
import { addExplorePage } from "./pages/explore.js";
import { addFleetPage } from "./pages/fleet.js";
import { addQueryPage } from "./pages/query.js";
import { addSpokePages } from "./pages/spoke.js";
import { addTokenPages } from "./pages/tokens.js";
import { pipelinePages } from "./pipelines/pages.js";
import type { Sessions } from "./sessions.js";
import { addSignIn } from "./sign-in.js";
import { type ConsoleApp, type ConsoleEnv, link, type Page } from "./visit.js";

function faultPage(c: Page, { message, remedy, code, status }: Fault): Response | Promise<Response> {
  const Frame = c.var.caller ? Layout : Bare;
  return c.html(
    <Frame c={c} title="Error">
      <Card>
        <Empty title={message} hint={remedy}>
          <a class="button" href={link()}>
            Back to the console
          </a>
          <small>
            {status} {code}
          </small>
        </Empty>
      </Card>
    </Frame>,
    status,
  );
}

export function consoleApp(node: HubNode, sessions: Sessions): ConsoleApp {
  const app = new Hono<ConsoleEnv>({ strict: false }).basePath(link());
  app.use(pageHeaders, (c, next) => {
    c.set("hub", node.id);
    c.set("now", node.system.clock.now());
    return next();
  });
  app.get("/assets/:name", (c) => assets.serve(c));
  addSignIn(app, node, sessions);
  for (const add of [addFleetPage, addCoveragePage, addEnrolPages, addSpokePages]) add(app);
  for (const add of [addExplorePage, addQueryPage, addFetchAction]) add(app);
  for (const add of pipelinePages) add(app);
  for (const add of [addTokenPages, addAuditPage]) add(app);

  app.notFound((c) => faultPage(c, new Fault("not_found", "no_page", "There is no such page.", "Check the address.")));
  app.onError((error, c) => {
    if (!(error instanceof Fault))
      node.log.error({ request: `${c.req.method} ${c.req.path}`, err: error }, error.message);
    return faultPage(c, Fault.from(error));
  });
  return app;
}
