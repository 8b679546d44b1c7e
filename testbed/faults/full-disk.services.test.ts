import path from "node:path";
import { describe, expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { eventually } from "../harness/processes.js";
import { Dice } from "../sim/dice.js";
import { startRig } from "./rig.js";
import { Traffic } from "./traffic.js";
import { canMount, Volume } from "./volume.js";

const eager = { HUBWARD_DISCOVERY_SETTLE: "0s", HUBWARD_SYNC_MAX_BACKOFF: "200ms" };

async function onSmallDisk(role) {
  const site = testSite();
  const volume = new Volume(site, 96);
  const rig = await startRig(site, { dirs: { [role]: path.join(volume.folder, role) }, env: { spoke: eager } });
  const traffic = await Traffic.start(site, rig, new Dice(role), { every: "1h" });
  await traffic.round();
  await traffic.audit();
  return { ...rig, traffic, free: volume.fill() };
}

describe.skipIf(!canMount)("a real ext4 filesystem fills up, and then 10 MB is freed", () => {
  test("a spoke refuses writes as worth retrying, and goes on with no restart", async () => {
    const { spoke, traffic, free } = await onSmallDisk("spoke");
    await eventually("a refusal", () => traffic.round().then(() => traffic.lastStatus !== 204));
    expect(traffic.lastStatus).toBe(503);
    expect(await spoke.call("status")).toMatchObject({ role: "spoke" });

    free(10e6);
    await eventually("a write to be taken", () => traffic.write());
    await traffic.round();
    expect(await traffic.audit()).toMatchObject({ lost: 0, doubled: 0, problems: [] });
  });

  test("a hub says that it is full, blames no file, and goes on with no restart", async () => {
    const { spoke, traffic, free } = await onSmallDisk("hub");
    const refusal = await eventually("a refusal", async () => {
      await traffic.round();
      return (await spoke.call("status")).last_error;
    });
    expect(refusal).toMatchObject({ code: "disk_full", retryable: true });
    expect(await spoke.call("status")).toMatchObject({ failed: 0, skipped: 0 });

    free(10e6);
    expect(await traffic.audit()).toMatchObject({ lost: 0, doubled: 0, problems: [] });
  });
});
