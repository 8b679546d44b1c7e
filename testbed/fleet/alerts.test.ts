import { createHmac } from "node:crypto";
import fs from "node:fs";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke, withClockOff } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { snapshot } from "../recovery/fixture.js";

const hour = 3_600_000;

async function watched(settings = {}, spokeSettings = {}) {
  const site = testSite();
  const calls = [];
  const url = await site.http(async (request, response) => {
    const body = await text(request);
    const mac = createHmac("sha256", "s3cret").update(`${request.headers["x-hubward-timestamp"]}.${body}`);
    if (request.headers["x-hubward-signature"] === `sha256=${mac.digest("hex")}`) calls.push(JSON.parse(body));
    response.end();
  });
  const clock = { aheadMs: 0 };
  const system = withClockOff(() => clock.aheadMs);
  const hub = await startHub(site, {
    system: { ...system, env: { HUBWARD_SECRET_ALERTS_WEBHOOK: "s3cret" } },
    settings: { "alerts.url": url, "alerts.every": "1d", ...settings },
  });
  const spoke = await startSpoke(site, hub, "ship", { system, settings: spokeSettings });
  await spoke.sync();
  /** Checks twice, and expects exactly these calls since the last time. */
  async function expectCalls(...wanted) {
    for (const _ of [1, 2]) await hub.call("POST", "/api/v1/alerts/check");
    const waiting = hub.node.db.selectFrom("alert_messages").selectAll();
    await eventually("the calls", async () => (await waiting.execute()).length === 0);
    expect(calls.splice(0).map(({ kind, event, spoke }) => `${spoke} ${kind} ${event}`)).toEqual(wanted);
  }
  return { site, hub, spoke, clock, expectCalls };
}

test("a silent spoke alerts once by its label's threshold, and once on recovery, across a restart", async () => {
  const { hub, spoke, clock, expectCalls } = await watched({ "alerts.silent_after_by_label": { "link=drive": "14d" } });
  await hub.invite("station", { labels: { link: "drive" } });
  clock.aheadMs = 30 * hour;
  await expectCalls("ship silent failure");
  await hub.start();
  await expectCalls();
  await spoke.sync();
  await expectCalls("ship silent recovery");
});

test("a growing backlog and a gap that stays", async () => {
  const held = { links: [{ name: "satellite", lowest_priority: "high" }] };
  const { spoke, clock, expectCalls } = await watched({}, held);
  const grow = (name) => spoke.put(name, name) && spoke.sync();
  await grow("a");
  await expectCalls();
  clock.aheadMs = 2 * hour;
  await grow("b");
  await expectCalls("ship backlog failure");
  clock.aheadMs = 25 * hour;
  await spoke.sync();
  await expectCalls("ship gap failure");
  await (await spoke.start({ links: [] })).sync();
  await expectCalls("ship backlog recovery", "ship gap recovery");
});

test("a conflict, a failed run and a fork", async () => {
  const { site, hub, spoke, expectCalls } = await watched();
  for (const content of ["one", "other"]) {
    spoke.put("a", content);
    await spoke.sync();
  }
  await expectCalls("ship conflict failure");
  await hub.call("POST", "/api/v1/conflicts/resolve", { artifact: "ship/a", keep: "held" });
  await expectCalls("ship conflict recovery");

  for (const [program, event] of [
    ["false", "failure"],
    ["true", "recovery"],
  ]) {
    fs.writeFileSync(
      `${spoke.dir}/pipelines/p.yaml`,
      JSON.stringify({ retries: 0, steps: [{ command: [program] }, { write: "a.b" }] }),
    );
    await spoke.call("POST", "/api/v1/pipelines/p/runs", { wait: true });
    await spoke.sync();
    await expectCalls(`ship failed_run ${event}`);
  }

  const rollBack = await snapshot(site, spoke);
  spoke.put("b", "1");
  await spoke.sync();
  await rollBack();
  spoke.put("c", "2");
  await spoke.sync();
  await expectCalls("ship fork failure");
  await hub.call("POST", "/api/v1/forks/ship/dismiss");
  await expectCalls("ship fork recovery");
});

test("a failed pipeline recovers when it is taken off the spoke", async () => {
  const { hub, spoke, expectCalls } = await watched({}, { "deploy.allow": ["command"] });
  const deploy = (body) => hub.call("POST", "/api/v1/deploys", { name: "p", labels: {}, ...body });
  await deploy({ text: JSON.stringify({ retries: 0, steps: [{ command: ["false"] }, { write: "a.b" }] }) });
  await spoke.sync();
  await spoke.call("POST", "/api/v1/pipelines/p/runs", { wait: true });
  await spoke.sync();
  await expectCalls("ship failed_run failure");
  await deploy({ remove: true });
  for (const _ of ["the order", "the answer"]) await spoke.sync();
  await expectCalls("ship failed_run recovery");
});
