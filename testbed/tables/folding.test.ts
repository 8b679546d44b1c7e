import fs from "node:fs";
import { sql } from "kysely";
import { expect, test } from "vitest";
import { checkProof } from "../../hub/query/provenance/proof.js";
import { foldLedgers } from "../../hub/records/ledger/fold.js";
import { fingerprint, sha256 } from "../../protocol/crypto.js";
import { joinHub } from "../../spoke/init.js";
import { commandJson } from "../harness/commands.js";
import { testSite } from "../harness/fixture.js";
import { History } from "../harness/history.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { askHub } from "../harness/sql.js";

const run = (hub, text) => sql.raw(text).execute(hub.node.db);
const count = async (hub, table) => (await run(hub, `select count(*) as n from ${table}`)).rows[0].n;
const bytesAt = (time) => Buffer.from(String(time));

async function oldHub() {
  const site = testSite();
  const hub = await startHub(site);
  await hub.invite("ship-012");
  const history = new History(hub, { withRuns: true, bytesAt, suffix: ".bin" });
  await history.deliver(400);
  return { site, hub, history };
}

test("folding changes no trace, listing or ledger page, and proofs, repeats and forks are still known", async () => {
  const { site, hub, history } = await oldHub();
  const [path, id] = [history.paths[70], history.runs[70]];
  const queries = ["artifacts", "runs", `runs WHERE run = '${id}'`, `artifacts WHERE run = '${id}'`];
  const seen = async () => ({
    trace: { ...(await hub.call("GET", `/api/v1/trace?artifact=${path}`)), receipt: null },
    tables: await Promise.all(
      queries.map(async (from) => (await askHub(hub, `FROM hubward.${from} ORDER BY ALL`)).data),
    ),
    page: await hub.call("GET", "/api/v1/fleet/ship-012/ledger?before=530&kind=run"),
    verdict: await hub.call("POST", "/api/v1/verify"),
  });
  const before = await seen();
  expect(before.tables.map(({ length }) => length)).toEqual([400, 400, 1, 1]);
  await commandJson(hub.dir, ["compact"]);
  expect([await count(hub, "entries"), await count(hub, "entry_packs")]).toEqual([288, 2]);
  expect(await count(hub, "segments")).toBe(144 + 4);
  expect(await seen()).toEqual(before);

  const proof = JSON.stringify(await hub.call("GET", `/api/v1/proof?artifact=${path}`));
  expect(checkProof(proof, fingerprint(history.key.publicKey))).toMatchObject({ artifact: { path }, run: { id } });

  const segment = history.segments[70];
  const bytes = fs.readFileSync(hub.data("ship-012", path));
  const arrivals = [{ path, sha256: sha256(bytes), size: bytes.length, seq: segment.first, content: { bytes } }];
  const deliver = (one) =>
    hub.node.committer.commit({ spoke: "ship-012", route: "link", arrivals, ledger: history.news([one]) });
  expect(await deliver(segment)).toEqual([{ outcome: "already_present" }]);
  const other = history.sign(history.segments[69], [{ ...segment.entries[0].entry, at: 1 }]);
  await expect(deliver(other)).rejects.toMatchObject({ kind: "conflict" });
  expect((await hub.call("GET", "/api/v1/forks")).forks).toHaveLength(1);

  await commandJson(hub.dir, ["backup", site.path("backup")]);
  await commandJson(site.path("copy"), ["restore", site.path("backup")]);
  expect(await commandJson(site.path("copy"), ["verify"])).toMatchObject({
    ok: true,
    checked: { ledger_entries: 800 },
  });
});

test("folding that is cut at any of its writes loses nothing, and a damaged pack is found", async () => {
  const { hub } = await oldHub();
  for (const write of ["insert on entry_packs", "delete on entries", "delete on segments", "insert on segments"]) {
    await run(hub, `create trigger cut after ${write} begin select raise(fail, 'power cut'); end`);
    expect(await foldLedgers(hub.node, { isAsked: true })).toEqual([expect.stringContaining("power cut")]);
    await run(hub, "drop trigger cut");
    expect(await Promise.all(["entries", "segments", "entry_packs"].map((table) => count(hub, table)))).toEqual([
      800, 400, 0,
    ]);
  }
  expect(await foldLedgers(hub.node, { isAsked: true })).toEqual([]);
  expect(await hub.status()).toMatchObject({ set_aside: [] });
  await run(hub, "update entry_packs set body = substr(body, 1, 100) where first = 1");
  const { problems } = await hub.call("POST", "/api/v1/verify");
  expect(problems[0].problem).toBe("Entries 1 to 128 do not match the spoke's signature.");
});

test("a relay forwards a folded ledger, and a file that rots under one is asked for again", async () => {
  const site = testSite();
  const [shore, ship] = [await startHub(site, { id: "shore" }), await startHub(site, { id: "ship" })];
  const spoke = await startSpoke(site, ship, "engine");
  for (let n = 0; n < 540; n++) {
    spoke.put(`logs/${n}`, `line ${n}`);
    if (n % 30 === 29) await spoke.sync();
  }
  await foldLedgers(ship.node, {});
  expect(await count(ship, "entry_packs")).toBe(1);
  fs.rmSync(ship.data("engine/logs/7"));
  await ship.call("POST", "/api/v1/verify", { repair: true });
  await spoke.sync();
  await joinHub(ship.dir, ship.system, await shore.invite("ship", { relay: true }));
  await ship.call("POST", "/api/v1/spoke-sync/run");
  expect((await askHub(shore, "SELECT count(*)::INT FROM hubward.artifacts WHERE spoke = 'engine'")).data).toEqual([
    [540],
  ]);
  expect(await shore.call("POST", "/api/v1/verify")).toMatchObject({ ok: true });
});
