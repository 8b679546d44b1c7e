import { messageOf } from "../../protocol/fault.js";
import { type Gate, underUpgrade } from "../../src/platform/gate.js";
import { writeDurably } from "../../src/platform/system/disk.js";
import { longestReason, outcomeOf, Places, type Word } from "./handover.js";
import { KeptState } from "./kept-state.js";

const pollMs = 100;

/**
 * Stands before every opening of a packaged spoke. During an upgrade it does the daemon's part, so that root never
 * touches the spoke's files: it keeps the state, tries the new version, and puts the state back.
 */
export const upgradeGate: Gate = async (dir, { env, disk, clock }, mode, stop) => {
  const places = Places.of(dir, env);
  if (!places) return undefined;
  const say = (word: Word): Promise<void> =>
    writeDurably(
      disk,
      places.daemons("word"),
      JSON.stringify({ ...word, problem: word.problem?.slice(0, longestReason) }),
    );
  async function pause(): Promise<void> {
    await clock.sleep(pollMs, stop);
    if (stop?.aborted) throw underUpgrade();
  }

  for (let isKept = false; ; await pause()) {
    const now = places.progress();
    if (!now) return undefined;
    const { attempt, phase } = now;
    const kept = new KeptState(disk, places, attempt);
    if (outcomeOf(now)) {
      await (phase === "reverted" ? kept.restore() : kept.drop());
      return undefined;
    }
    if (mode === "command") throw underUpgrade();
    if (phase === "keeping" && !isKept) {
      // The installer has its own copy, and the room is needed.
      for (const name of ["request", "package"] as const) await disk.remove(places.daemons(name));
      await say({ attempt, phase, problem: await kept.keep().then(() => undefined, messageOf) });
      isKept = true;
    }
    if (phase !== "trial") continue;
    return {
      fail: (problem) => say({ attempt, phase, problem }),
      async pass() {
        await say({ attempt, phase });
        while (places.progress()?.phase === "trial") await pause();
        if (places.progress()?.phase !== "applied") throw underUpgrade();
        await kept.drop();
      },
    };
  }
};
