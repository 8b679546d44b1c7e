import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub, withClockOff } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { startDevice } from "../pipelines/fixture.js";
import { startMailpit } from "../services/mailpit.js";

const user = "hub%40example.test";
const from = "hub@example.test";

test("alerts wait while the password is wrong, doctor says so, and they then arrive as mail", async () => {
  const site = testSite();
  const { port, ask } = await startMailpit(site);
  let aheadMs = 0;
  const env = { HUBWARD_SECRET_ALERTS_PASSWORD: "mistaken" };
  const alerts = { url: `smtp://${user}@127.0.0.1:${port}`, from, to: ["a@example.test", "b@example.test"] };
  const hub = await startHub(site, { system: { ...withClockOff(() => aheadMs), env }, settings: { alerts } });
  const check = async () =>
    (await hub.call("POST", "/api/v1/doctor")).checks.find(({ subject }) => subject === "alerts");
  expect(await check()).toMatchObject({ ok: false, message: expect.stringContaining("535") });

  await hub.invite("kühlhaus");
  aheadMs = 2 * 86_400_000;
  await hub.call("POST", "/api/v1/alerts/check");
  await eventually("the failure", async () => (await hub.status()).alerts.error);
  env.HUBWARD_SECRET_ALERTS_PASSWORD = "letmein";
  await eventually("the mail", async () => (await hub.status()).alerts.waiting === 0);
  expect(await ask("message/latest")).toMatchObject({
    ...{ Subject: "Failing: kühlhaus, silent", Text: expect.stringContaining("first saw this"), HTML: "" },
    To: [{ Address: "a@example.test" }, { Address: "b@example.test" }],
  });
  expect(await check()).toMatchObject({ ok: true });
});

async function mailing(url, to) {
  const device = await startDevice({ system: { env: { HUBWARD_SECRET_MAIL: "letmein" } } });
  device.define("p", [{ read_files: "in/*" }, { notify: { url, from, to, password: `\${secret.mail}` } }]);
  device.put("in/a.csv", 'note\n"x\r\n.\r\nBcc: c@example.test\r\n\r\n<b>y</b>"\n');
  await device.run("p");
  return (await device.status()).pipelines[0];
}

test("notify mails rows as text over TLS, and names a recipient that is refused", async () => {
  const { port, ask } = await startMailpit(testSite(), { tls: "tls" });
  const status = await mailing(`smtps://${user}@127.0.0.1:${port}`, ["a@example.test", "gone@other.test"]);
  expect(status).toMatchObject({ webhooks_waiting: 0, problems: [expect.stringContaining("for gone@other.test")] });
  const mail = await ask("message/latest");
  expect(mail).toMatchObject({ Subject: expect.stringMatching(/: 1 row$/), Bcc: [], HTML: "" });
  expect(mail.Text.replaceAll("\u200b", "")).toContain("note: x . Bcc: c@example.test  <b>y</b>");
});

test("a password goes to no server whose certificate cannot be trusted", async () => {
  const { port, ask } = await startMailpit(testSite(), { host: "127.0.0.2" });
  const status = await mailing(`smtp://${user}@127.0.0.2:${port}`, "a@example.test");
  expect(status).toMatchObject({ webhooks_waiting: 1, problems: [expect.stringContaining("certificate")] });
  expect(await ask("messages")).toMatchObject({ total: 0 });
});
