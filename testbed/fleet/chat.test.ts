import fc from "fast-check";
import { expect, test } from "vitest";
import { chats } from "../../src/platform/calls/destination.js";
import { callWebhook } from "../../src/platform/calls/webhook.js";
import { realSystem } from "../../src/platform/system/system.js";
import { testSite } from "../harness/fixture.js";
import { startHub, withClockOff } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { startDevice } from "../pipelines/fixture.js";
import { startChat } from "../services/chats.js";

const day = 86_400_000;

/** A hub on which each call of `silence` raises one alert. */
async function alerting(site, settings, env = {}) {
  const clock = { aheadMs: 0 };
  const system = { ...withClockOff(() => clock.aheadMs), env };
  const hub = await startHub(site, { system, settings: { "alerts.every": "9d", ...settings } });
  async function silence(spoke) {
    await hub.invite(spoke, { labels: { site: "@channel" } });
    clock.aheadMs += day + 1000;
    await hub.call("POST", "/api/v1/alerts/check");
  }
  const check = async () =>
    (await hub.call("POST", "/api/v1/doctor")).checks.find(({ subject }) => subject === "alerts");
  return { hub, clock, silence, check };
}

test.each(chats)("whatever a spoke says, %s takes it and finds no markup in it", async (name) => {
  const chat = await startChat(testSite(), name);
  const marks = [
    "<!channel>",
    "<@U1>",
    "@all",
    "<http://a|b>",
    "<",
    "|",
    ">",
    "[a](b)",
    "www.a",
    "`",
    "```",
    "\n",
    "\r",
  ];
  const more = [
    "{{DATE(",
    "&",
    "&".repeat(600),
    "\u202e",
    "\0",
    "🙂".repeat(999),
    '"'.repeat(3000),
    " word".repeat(40),
  ];
  const text = fc.array(fc.constantFrom(...marks, ...more), { maxLength: 6 }).map((parts) => parts.join(""));
  const notices = fc.record({
    title: text.map((end) => `a${end}`),
    lines: fc.array(text, { maxLength: 100, size: "max" }),
  });
  for (const notice of fc.sample(notices, { seed: 13, numRuns: 40 })) {
    await callWebhook(
      realSystem,
      { url: chat.url },
      { json: "{}", notice: async () => notice },
      new AbortController().signal,
    );
    expect(chat.messages.pop()).not.toMatch(/@\w|:\/\/|www\.|\]\(|[\0\r\u202e]/);
  }
});

test("an alert is a readable message, with no secret, at the pace that the service asks for", async () => {
  const site = testSite();
  const chat = await startChat(site, "teams");
  const { hub, silence, check } = await alerting(
    site,
    { "alerts.url": `\${secret.chat}` },
    { HUBWARD_SECRET_CHAT: chat.url },
  );
  chat.script.push(chat.throttled);
  await silence("ship");
  await eventually("the message", () => chat.messages.length > 0);
  expect(chat.messages).toEqual([
    expect.stringMatching(/^Failing: ship, silent\n.*\nLabels: site=@\u200bchannel\nHub hub first/s),
  ]);
  expect(await check()).toMatchObject({ ok: true });
  expect(await hub.status()).toMatchObject({ healthy: true });
});

test.each(chats)("%s at an unusual URL is known by how it refuses JSON", async (name) => {
  const chat = await startChat(testSite(), name);
  const call = { json: '{"id":1}', notice: async () => ({ title: "Title", lines: [] }) };
  const send = (more) =>
    callWebhook(realSystem, { url: chat.origin, secret: "s", ...more }, call, new AbortController().signal);
  await expect(send({ format: "json" })).rejects.toThrow("answered 400");
  await send();
  expect(chat.messages).toEqual([expect.stringContaining("Title")]);
});

test("Mattermost gets its message when a secret is set, whatever it says to JSON", async () => {
  const chat = await startChat(testSite(), "mattermost");
  chat.script.push([400, "Bad Request"]);
  const call = { json: '{"id":1}', notice: async () => ({ title: "Title", lines: ["Line"] }) };
  await callWebhook(realSystem, { url: chat.url, secret: "s" }, call, new AbortController().signal);
  expect(chat.messages).toEqual(["Title\n\nLine"]);
});

test("a workflow that is given a secret gets the JSON's fields beside the card", async () => {
  const chat = await startChat(testSite(), "teams");
  const call = { json: '{"id":1}', notice: async () => ({ title: "Title", lines: [] }) };
  const destination = { url: `${chat.origin}/workflows/webhookb2/`, secret: "s" };
  await callWebhook(realSystem, destination, call, new AbortController().signal);
  expect(JSON.parse(chat.bodies[0])).toMatchObject({ id: 1, type: "message" });
});

test("a dropped alert is a problem across a restart, until a test arrives; a wrong URL only delays", async () => {
  const site = testSite();
  const chat = await startChat(site, "slack");
  const { hub, silence, check } = await alerting(site, { "alerts.url": chat.url });
  chat.script.push([400, "invalid_blocks"]);
  await silence("ship");
  await eventually("the loss", async () => !(await hub.status()).healthy);
  await hub.start();
  const loss = expect.stringMatching(/1 call was dropped.*400 \(invalid_blocks\)/);
  expect(await hub.status()).toMatchObject({ problems: [loss], alerts: { waiting: 0, error: loss } });
  expect(await check()).toMatchObject({ ok: false, message: loss });
  await hub.call("POST", "/api/v1/alerts/test");
  expect(await hub.status()).toMatchObject({ healthy: true });

  chat.script.push([400, "invalid_token"]);
  await silence("mill");
  await eventually("the second alert", () => chat.messages.length === 2);
  expect(chat.messages.map((message) => message.split("\n")[0])).toEqual([
    "Test from hub hub",
    "Failing: mill, silent",
  ]);
  await eventually("health", async () => (await hub.status()).healthy);
});

test("notify shows rows in a chat, and a call that it drops stays a problem for a day", async () => {
  const chat = await startChat(testSite(), "mattermost");
  const clock = { aheadMs: 0 };
  const device = await startDevice({ system: withClockOff(() => clock.aheadMs) });
  const define = (notify) => device.define("p", [{ read_files: "in/*" }, { notify }]);
  define({ url: chat.origin });
  expect((await device.status()).pipelines[0].problems).toEqual([expect.stringContaining("lacks secret")]);
  define({ url: chat.origin, format: "mattermost", max_rows: 2 });
  chat.script.push([413, ""]);
  for (const name of ["a", "b"]) {
    device.put(`in/${name}.csv`, "n,note\n9007199254740993,hot\n2,\n3,\n");
    await device.run("p");
  }
  expect(chat.messages).toEqual([
    expect.stringMatching(/^Pipeline p on \S+: 3 rows\n\nAt .* The first 2:\nn: 9007199254740993, note: hot\nn: 2$/),
  ]);
  expect(await device.status()).toMatchObject({ healthy: false, problems: ["Pipeline p has dropped 1 call."] });
  expect((await device.call("POST", "/api/v1/doctor")).checks).toContainEqual(
    expect.objectContaining({ subject: "pipeline p: notify", ok: false }),
  );
  clock.aheadMs = day;
  expect(await device.status()).toMatchObject({ healthy: true });
});
