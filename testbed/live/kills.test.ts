import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { commandJson } from "../harness/commands.js";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { seeded, textRows } from "./fixture.js";

test("with the spoke killed at random under load, every acknowledged line is on the hub once", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const dir = await site.initSpoke(hub.dir, "ship", hub.url);
  const { token } = await commandJson(dir, ["tokens", "add", "load", "--level", "write"]);
  const random = seeded(4);
  const lines = 50;
  const acknowledged = new Set();
  const unanswered = [];
  let batches = 0;

  // Even batches carry a key, and are sent again until they are acknowledged.
  async function client(url) {
    for (;;) {
      const batch = unanswered.pop() ?? batches++;
      const body = Array.from({ length: lines }, (_, line) => `m batch=${batch}i,line=${line}i`).join("\n");
      const headers = { authorization: `Token ${token}`, ...(batch % 2 === 0 && { "idempotency-key": `${batch}` }) };
      const response = await fetch(`${url}/write?db=d`, { method: "POST", body, headers }).catch(() => undefined);
      if (!response) return batch % 2 === 0 && unanswered.push(batch);
      expect(response.status).toBe(204);
      acknowledged.add(batch);
    }
  }

  for (let round = 0; round < 6; round++) {
    const daemon = await site.serve(dir, { HUBWARD_INGEST_FLUSH_AGE: "30ms" });
    const clients = [1, 2, 3, 4].map(() => client(daemon.url));
    const before = acknowledged.size;
    await eventually("some writes", () => acknowledged.size > before + 8);
    await setTimeout(random() * 700);
    await daemon.stop("SIGKILL");
    await Promise.all(clients);
  }
  await commandJson(dir, ["sync"]);

  const rows = await textRows(hub, "SELECT batch, count(*), count(DISTINCT line) FROM d.m GROUP BY 1");
  expect(rows.filter(([, count, distinct]) => count !== `${lines}` || distinct !== `${lines}`)).toEqual([]);
  const held = new Set(rows.map(([batch]) => Number(batch)));
  expect([...acknowledged].filter((batch) => !held.has(batch))).toEqual([]);
});
