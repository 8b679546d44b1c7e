import { z } from "zod";
import { digestOfListing, listFiles } from "../files/list.js";
import type { TriggerDefinition } from "../trigger.js";

const pollMs = 1000;
/** Long enough for a file to settle, so that a last line without its break is read too. */
const echoMs = 6000;

/** It polls, since change events do not cross network mounts. */
export const onFile: TriggerDefinition<string> = {
  name: "on_file",
  summary: "Run when a file that matches this glob appears or changes.",
  options: z.string().min(1),
  reaches: (glob) => [{ glob }],
  async watch(glob, fire, { dir, log, loops, system: { clock } }, signal) {
    let [seen, echoAt] = [digestOfListing([], ""), Infinity];
    await loops.repeat({ job: `watch ${glob}`, everyMs: pollMs }, signal, async () => {
      const started = clock.elapsed();
      const files = await listFiles(glob, dir).catch(
        (error: unknown) => void log.debug({ err: error }, "cannot list files"),
      );
      const listing = files ? digestOfListing(files, "") : seen;
      if (listing !== seen || started >= echoAt) {
        echoAt = listing === seen ? Infinity : started + echoMs;
        if (files?.length) fire();
      }
      seen = listing;
      // A large folder is listed less often, to keep to a twentieth of a core.
      return Math.max(pollMs, (clock.elapsed() - started) * 20);
    });
  },
};
