import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke, withClockOff } from "../harness/nodes.js";
import { eventually, hubward, mainScript } from "../harness/processes.js";
import { twoHosts } from "../services/namespaces.js";
import { isRoot } from "../services/programs.js";
import { Server } from "../services/server.js";
import { madeUpLines, write } from "../wire/fixture.js";
import { chromiumPath, look, openPage, phone, startBrowser } from "./fixture.js";
import { addSounder, holdingBack, runPumps } from "./sample-fleet.js";

const item = (page, card, text) => page.locator(`#${card} li`).filter({ hasText: text });
const reply = (page, text) => page.getByRole("link", { name: text });

test("a spoke's page says which sensor has gone quiet, whether data leaves, and why the rest waits", async () => {
  const site = testSite();
  let aheadMs = 0;
  const system = withClockOff(() => aheadMs);
  const hub = await startHub(site, { system });
  const spoke = await startSpoke(site, hub, "trawler", { mode: "daemon", settings: holdingBack, system });
  const [bow, stern] = [await addSounder(site, spoke, "bow"), await addSounder(site, spoke, "stern")];
  const page = await openPage(await startBrowser(site), spoke.url, { viewport: phone });
  await item(page, "sensors", /bow.*Nothing heard/).waitFor();

  const heard = async (name) => (await spoke.status()).pipelines.find((one) => one.name === name).source.frames;
  for (const count of [1, 2, 3, 4]) {
    aheadMs += 60_000;
    for (const send of [bow, stern]) send(12.3);
    await write(spoke, madeUpLines(count, 1));
    await eventually("both", async () => (await heard("bow")) + (await heard("stern")) === 2 * count);
  }
  await reply(page, "Is each sensor reading? Yes").waitFor();
  await reply(page, "Is data leaving? Yes").waitFor();

  // Both sockets stay open, and only one instrument goes on.
  aheadMs += 900_000;
  bow(45.6);
  await item(page, "sensors", /stern.*Quiet.*15 min ago.*usually comes every/).waitFor();
  await item(page, "sensors", /plant\.tank.*Quiet/).waitFor();
  await item(page, "sensors", /bow.*Reading.*\$SDDPT,45\.6/).waitFor();
  await reply(page, "Is each sensor reading? 1 of 3").waitFor();

  for (const clip of [1, 2]) spoke.put(`video/${clip}.mp4`, "12345");
  await runPumps(spoke, [-1], "winch");
  await spoke.sync();
  await item(page, "waiting", /video.*2 artifacts, 10 B.*carries nothing below normal priority/).waitFor();
  await item(page, "sensors", /winch.*Failing.*bar is -1/).waitFor();

  await hub.stop();
  await write(spoke, madeUpLines(10, 1));
  await reply(page, /Is data leaving\? No$/).waitFor();
  await item(page, "waiting", /plant\.tank.*Its delivery is failing/).waitFor();
  await look(page, "device");
  await spoke.stop();
  await page.getByText("this may be out of date").waitFor();
});

test.skipIf(!isRoot)("from another address, a spoke's page takes a read token, and stays live", async () => {
  const site = testSite();
  const [device, visitor] = twoHosts(site);
  const spoke = await startSpoke(site, await startHub(site), "trawler");
  const tokenOf = async (name, more) => (await spoke.call("POST", "/api/v1/tokens", { name, ...more })).token;
  const password = await tokenOf("phone", { level: "read" });
  const limited = await tokenOf("limited", { level: "read", databases: ["plant"] });
  await spoke.stop();
  await hubward(spoke.dir, ["config", "set", "listen", "0.0.0.0:8471"]);
  const browser = await startBrowser(site, visitor.wrap(chromiumPath()));
  const url = `http://${device.address}:8471/`;
  const statusWith = async (password) => {
    const extraHTTPHeaders = password && { authorization: `Basic ${btoa(`me:${password}`)}` };
    const page = await browser.newPage({ extraHTTPHeaders });
    const [answer] = await Promise.all([page.waitForResponse(url, { timeout: 5000 }), page.goto(url).catch(() => {})]);
    return answer.status();
  };
  const serve = [mainScript, "serve", "--dir", spoke.dir];
  await new Server(site, "SIGKILL", true).start(device.wrap(process.execPath), serve, () => statusWith(password));
  expect([await statusWith(), await statusWith("wrong"), await statusWith(limited)]).toEqual([401, 401, 403]);

  const page = await openPage(browser, url, { viewport: phone, httpCredentials: { username: "me", password } });
  // The hub is on neither host.
  await reply(page, /Is data leaving\? No$/).waitFor();
  spoke.put("notes.txt", "12345");
  await item(page, "waiting", /notes\.txt.*1 artifact, 5 B/).waitFor({ timeout: 90_000 });
  await look(page, "device-afar");
});
