import fs from "node:fs";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke, withClockOff } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { write } from "../wire/fixture.js";

/** A spoke that gets ten seconds of `linesAt` each minute, and what its page says of each table. */
async function spokeWith(linesAt) {
  const site = testSite();
  let [aheadMs, minute] = [0, 0];
  const system = withClockOff(() => aheadMs);
  const spoke = await startSpoke(site, await startHub(site, { mode: "command" }), "mill", { system });
  const run = async (minutes) => {
    for (const end = minute + minutes; minute < end; minute++, aheadMs += 60_000) {
      const seconds = Array.from({ length: 10 }, (_, at) => 1_700_000_000 + minute * 10 + at);
      await write(
        spoke,
        seconds.flatMap((time) => linesAt(minute, time).flatMap((line) => (line ? `${line} ${time}` : []))),
      );
    }
  };
  const says = async () => {
    const read = async () => (await spoke.node.api.app.request("/", { headers: { authorization } })).text();
    await eventually("the surveys", async () => !(await read()).includes("Checking"));
    const items = (await read()).split('id="sensors"')[1].split("</ul>")[0].split("<li>").slice(1);
    const words = items.map((item) =>
      item
        .replace(/<[^>]+>/g, " ")
        .replace(/\s+/g, " ")
        .trim(),
    );
    return Object.fromEntries(words.map((text) => [text.split(" ")[0].replace("plant.", ""), text]));
  };
  const authorization = `Bearer ${(await spoke.call("POST", "/api/v1/tokens", { name: "me", level: "read" })).token}`;
  return { spoke, run, says, pass: (ms) => (aheadMs += ms) };
}

const noise = (time) => (time * time * 7919) % 997;

test("the spoke's page names a sensor or a column that stops in a table that goes on, and no change of state", async () => {
  const { run, says } = await spokeWith((minute, time) => {
    const isEarly = minute < 6;
    return [
      ...["a", "b", "c"].map((pump) => (isEarly || pump !== "b") && `tagged,pump=${pump} bar=${noise(time)}`),
      ...["fore,tank=1", "fore,tank=2", "aft,tank=1", "aft,tank=2"].map(
        (tags) => (isEarly || tags !== "aft,tank=1") && `paired,deck=${tags} level=1`,
      ),
      ...[1, 2].map((unit) => (isEarly || unit === 1) && `numbered unit=${unit}i,rpm=${noise(time + unit) % 7}i`),
      `wide bar=1${isEarly ? ",celsius=2" : ""}`,
      `states,pump=a bar=1,state="${isEarly ? "running" : "stopped"}"`,
      `states,pump=b bar=1,state="stopped"`,
      `counts rpm=${(noise(time) % 5) + (isEarly ? 0 : 10)}i`,
      `slow,probe=quick bar=1`,
      minute % 2 === 0 && time % 10 === 0 && `slow,probe=rare bar=1`,
    ];
  });
  await run(6);
  expect((await says()).tagged).toMatch(/Reading.*All 3 of its sensors read/);
  await run(6);
  expect(await says()).toEqual({
    tagged: expect.stringMatching(/In part .* ago Nothing from pump b for 7 min\.$/),
    paired: expect.stringMatching(/In part .* ago Nothing from deck aft, tank 1 for 7 min\.$/),
    numbered: expect.stringMatching(/In part .* ago Nothing from unit 2 for 7 min\.$/),
    wide: expect.stringMatching(/In part .* ago No value of celsius for 7 min\.$/),
    states: expect.stringMatching(/Reading.*All 2 of its sensors read/),
    counts: expect.stringMatching(/^plant.counts Reading/),
    slow: expect.stringMatching(/Reading.*All 2 of its sensors read/),
  });
});

test("an outage of the whole table, and files that cannot be read, make no sensor quiet", async () => {
  const { spoke, run, says, pass } = await spokeWith(() => ["tank,side=port level=1", "tank,side=starboard level=2"]);
  await run(6);
  pass(86_400_000);
  await run(5);
  const newest = await spoke.node.outbox.db
    .selectFrom("outbox")
    .select("path")
    .orderBy("seq", "desc")
    .limit(4)
    .execute();
  for (const { path } of newest) fs.writeFileSync(`${spoke.dir}/data/${path}`, "rot");
  expect((await says()).tank).toMatch(/Reading.*All 2 of its sensors read/);
});

test("a sensor that stopped long before the newest files is still missed", async () => {
  const { run, says, pass } = await spokeWith((minute) => [
    "tank,side=port level=1",
    minute < 5 && "tank,side=starboard level=2",
  ]);
  await run(5);
  pass(2 * 86_400_000);
  await run(122);
  expect((await says()).tank).toMatch(/In part .* Nothing from side starboard for up to 2 days\.$/);
});
