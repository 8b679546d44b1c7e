import fs from "node:fs";
import { hubward as run } from "../../harness/processes.js";
import type { Tool } from "./peer.js";

/** `hubward sync` on a new spoke, so that starting Node, discovery and hashing are all timed. */
export const hubward: Tool = {
  name: "Hubward",
  async prepare({ site, source, through }) {
    const hub = await site.initHub();
    const { url } = await site.serve(hub.dir);
    const spoke = await site.initSpoke(hub.dir, "ship", `http://127.0.0.1:${await through(Number(new URL(url).port))}`);
    fs.rmdirSync(`${spoke}/data`);
    fs.symlinkSync(source, `${spoke}/data`);
    return {
      target: `${hub.dir}/data/ship`,
      async send() {
        const { code, stderr } = await run(spoke, ["sync"]);
        if (code !== 0) throw new Error(`hubward sync exited with ${code}: ${stderr}`);
      },
      async ask(sql) {
        const headers = { authorization: `Bearer ${hub.token}`, "content-type": "application/json" };
        const response = await fetch(`${url}/api/v1/query`, { method: "POST", headers, body: JSON.stringify({ sql }) });
        if (!response.ok) throw new Error(await response.text());
        return ((await response.json()) as { data: unknown[][] }).data[0] ?? [];
      },
    };
  },
};
