import { expect, test } from "vitest";
import { decodeJoinCode } from "../../protocol/join-code.js";
import { joinHub } from "../../spoke/init.js";
import { openSpoke, startSpoke } from "../harness/nodes.js";
import { signIn, testConsole } from "./fixture.js";
import { holdingBack, makeConflicts, runPumps } from "./sample-fleet.js";

const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const told = (page, text) => page.getByRole("alert").filter({ hasText: text }).waitFor();
const shownCode = async (page) => decodeJoinCode((await page.locator("#secret").textContent()).split(" ").at(-1));

async function begin(page, id, action) {
  await page.goto(`/console/spokes/${id}/manage`);
  await press(page, `${action}…`);
  await page.getByRole("link", { name: "Cancel" }).waitFor();
  return page.getByRole("main").innerText();
}

test("a live update never changes what a focused control does, and a choice that is out of date is not made", async () => {
  const { site, hub, page } = await testConsole();
  await makeConflicts(await startSpoke(site, hub, "ferry"), ["a.txt", "b.txt", "c.txt"]);
  const settle = (path, keep) => hub.call("POST", "/api/v1/conflicts/resolve", { artifact: `ferry/${path}`, keep });
  const open = async () => (await hub.call("GET", "/api/v1/conflicts")).conflicts.map(({ path }) => path);
  const choiceOf = (path) => page.getByRole("article").filter({ hasText: path }).getByRole("button").last();
  await page.goto("/console/spokes/ferry/conflicts");

  await choiceOf("a.txt").focus();
  await settle("a.txt", "held");
  await choiceOf("a.txt").waitFor({ state: "detached" });
  expect(await page.locator("button:focus").count()).toBe(0);

  // A row that moves up takes the focus with it.
  await choiceOf("c.txt").focus();
  await settle("b.txt", "held");
  await choiceOf("b.txt").waitFor({ state: "detached" });
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "Use this copy of c.txt?" }).waitFor();
  expect(await open()).toEqual(["c.txt"]);

  await settle("c.txt", "held");
  await press(page, "Use this copy");
  await told(page, "Nothing was done");
  await press(page, "Use this copy");
  await told(page, /The copy \w+ of c.txt is the one in use/);

  await page.getByRole("link", { name: "Ledger" }).click();
  const states = page.getByRole("row", { name: /c\.txt/ }).locator(".badge");
  await expect.poll(() => states.allTextContents()).toEqual(["Held", "Rejected"]);
});

test("what Rotate and Revoke say beforehand is what happens to the device", async () => {
  const { site, hub, page } = await testConsole();
  const ferry = await startSpoke(site, hub, "ferry");
  const rejoin = async () => {
    const code = await shownCode(page);
    await ferry.stop();
    await joinHub(ferry.dir, ferry.system, code);
    await (await ferry.start()).sync();
  };

  expect(await begin(page, "ferry", "Rotate")).toMatch(/has not delivered yet.*locked out/);
  await press(page, "Rotate");
  await page.getByText("The old secret has stopped working").waitFor();
  await expect(ferry.sync()).rejects.toThrow();
  await rejoin();

  expect(await begin(page, "ferry", "Rotate")).toContain("The old one works until then");
  await press(page, "Rotate");
  await page.getByRole("link", { name: "Go to ferry" }).click();
  await page.getByText("It has not taken its new secret yet").waitFor();
  for (const _ of ["to get it", "to use it"]) await ferry.sync();
  await page.getByText("It has not taken its new secret yet").waitFor({ state: "detached" });

  expect(await begin(page, "ferry", "Revoke")).toContain("locked out");
  await press(page, "Revoke");
  await page.getByText("The old secret has stopped working").waitFor();
  await expect(ferry.sync()).rejects.toThrow();
  await rejoin();
});

test("a double click shows the join command, and a spoke keeps its address and runs through Rotate and Replace", async () => {
  const { site, hub, page } = await testConsole();
  const { url } = await site.link(hub.url);
  const join = async (name) => {
    await joinHub(site.path(name), hub.system, await shownCode(page));
    return openSpoke(site, site.path(name), { settings: holdingBack });
  };
  await page.goto("/console/add");
  await page.getByLabel("ID").fill("ferry");
  await page.getByLabel("Hub's address").fill(url);
  // The second click comes while the first is unanswered, as it does over any real network.
  let [sent, answer] = [0, undefined];
  const answered = new Promise((resolve) => (answer = resolve));
  await page.route("**/add", (route) => ++sent && answered.then(() => route.continue()));
  await page.getByRole("button", { name: "Add spoke" }).evaluate(async (button) => {
    button.click();
    await new Promise((resolve) => setTimeout(resolve, 150));
    button.click();
  });
  answer();
  expect([(await shownCode(page)).url, sent]).toEqual([url, 1]);
  const first = await join("first");
  first.put("video/a.mp4", "held back");
  await runPumps(first, [1], "before");
  await first.sync();

  await begin(page, "ferry", "Rotate");
  await press(page, "Rotate");
  expect((await shownCode(page)).url).toBe(url);
  expect(await begin(page, "ferry", "Replace")).toContain("listed as lost: 1 artifact (9 B)");
  await press(page, "Replace");
  await page.getByText("with 1 artifact listed as lost").waitFor();
  expect((await shownCode(page)).url).toBe(url);
  const second = await join("second");
  await runPumps(second, [1], "after");
  await second.sync();

  await page.getByRole("link", { name: "Go to ferry" }).click();
  await expect.poll(() => page.locator(".run a").allTextContents()).toEqual(["after", "before"]);
  await press(page, "Acknowledge…");
  await page.getByText("1 artifact lost.").waitFor();
  await press(page, "Acknowledge");
  await told(page, "is now: healthy");

  await begin(page, "ferry", "Rotate");
  await page.getByLabel("Hub's address").clear();
  await press(page, "Rotate");
  expect((await shownCode(page)).url).toBe(hub.url);
});

test("a form keeps its text when it is refused, and when the session ends", async () => {
  const { hub, page } = await testConsole();
  await hub.invite("ferry", { labels: { old: "1" } });
  await page.goto("/console/spokes/ferry/manage");
  const fields = () => Promise.all(["Name", "Labels"].map((label) => page.getByLabel(label).first().inputValue()));
  await page.getByLabel("Name").fill("M/S <Øy>");
  for (const labels of ["fleet=north\nnonsense", "fleet=north\n1st=yes"]) {
    await page.locator("[name=labels]").fill(labels);
    await Promise.all([page.waitForEvent("load"), press(page, "Save")]);
    await told(page, /label/);
    expect(await fields()).toEqual(["M/S <Øy>", labels]);
  }

  await page.getByLabel("Name").fill("Ferry");
  await page.locator("[name=labels]").fill("fleet=north");
  await page.context().clearCookies();
  await press(page, "Save");
  await signIn(page, hub.adminToken);
  await expect.poll(fields).toEqual(["Ferry", "fleet=north"]);
  await hub.call("PATCH", "/api/v1/sync-spokes/ferry", { labels: { meanwhile: "1" } });
  await press(page, "Save");
  await told(page, "are saved");
  expect((await hub.call("GET", "/api/v1/sync-spokes/ferry")).labels).toEqual({ fleet: "north", meanwhile: "1" });
});

test("disabling and removing a spoke, and revoking a token, happen only when confirmed, and are told", async () => {
  const { site, hub, page, pageAs } = await testConsole();
  const ferry = await startSpoke(site, hub, "ferry");
  await ferry.sync();
  await begin(page, "ferry", "Disable");
  await page.getByRole("link", { name: "Cancel" }).click();
  await ferry.sync();
  await begin(page, "ferry", "Disable");
  await press(page, "Disable");
  await told(page, "ferry is disabled");
  await expect(ferry.sync()).rejects.toMatchObject({ code: "spoke_disabled" });
  await press(page, "Enable");
  await told(page, "ferry is enabled");

  const onlooker = await pageAs({ level: "read" });
  await onlooker.goto("/console/spokes/ferry");
  await onlooker.getByText("Healthy").waitFor();
  await begin(page, "ferry", "Remove");
  await press(page, "Remove");
  await told(page, "ferry is removed");
  await onlooker.getByText("No spoke is named ferry").waitFor();

  await page.getByRole("link", { name: "Access" }).click();
  await page.locator("input[name=name][required]").fill("grafana");
  await page.getByLabel("Only these databases").fill(",");
  await press(page, "Make the token");
  await told(page, "databases");
  await page.getByLabel("Only these databases").fill("engine, plant");
  await press(page, "Make the token");
  const headers = { authorization: `Bearer ${await page.locator("#secret").textContent()}` };
  const whoami = () => fetch(`${hub.url}/api/v1/whoami`, { headers });
  expect(await (await whoami()).json()).toMatchObject({ level: "read", scope: { databases: ["engine", "plant"] } });
  await page.getByRole("link", { name: "Go to the tokens" }).click();
  await page
    .getByRole("row", { name: /grafana/ })
    .getByRole("button")
    .click();
  await press(page, "Revoke");
  await told(page, "The token grafana is revoked");
  expect((await whoami()).status).toBe(401);
  await page.getByRole("link", { name: "Audit log" }).click();
  await page.getByRole("row", { name: /admin.*DELETE \/api\/v1\/tokens\/grafana/ }).waitFor();
});
