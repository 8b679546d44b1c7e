import type { Stock } from "../../../src/platform/service.js";
import { heldBytes } from "../../records/holdings.js";
import type { Engine } from "../engine.js";
import { listedBytes } from "./files.js";

const recountMs = 60_000;

/** What files and unfinished uploads take. Adding up files is slow, so between two counts only arrivals are added. */
export function hubStock({ db, node }: Engine): Stock {
  let counted: { at: number; bytes: Promise<number>; received: number } | undefined;
  return {
    async used() {
      const received = await heldBytes(db);
      const at = node.system.clock.elapsed();
      if (!counted || at - counted.at > recountMs) counted = { at, received, bytes: listedBytes(db) };
      const last = counted;
      last.bytes.catch(() => {
        counted = undefined;
      });
      return (await last.bytes) + Math.max(0, received - last.received) + (await node.store.staging.bytes());
    },
  };
}
