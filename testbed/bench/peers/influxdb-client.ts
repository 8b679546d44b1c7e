import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import { InfluxDB } from "@influxdata/influxdb-client";
import type { Site } from "../../harness/site.js";
import { startInfluxdb } from "../../services/influxdb.js";
import { countingLink } from "../support/counting-link.js";

/** The bytes that InfluxDB's own client takes to write each batch of lines, gzipped, over one connection. */
export async function influxdbBytes(site: Site, batches: string[][], isSecure: boolean): Promise<number> {
  const server = await startInfluxdb(site);
  const { link, url, ca } = await countingLink(site, server.url, isSecure);
  const agent = ca
    ? new https.Agent({ keepAlive: true, ca: fs.readFileSync(ca) })
    : new http.Agent({ keepAlive: true });
  const { transport } = new InfluxDB({ url, transportOptions: { agent } });
  const headers = { "content-type": "text/plain; charset=utf-8", authorization: "Token bench:secret" };
  for (const lines of batches) {
    // The client's `WriteApi` makes this same call, but only to a route that InfluxDB 1.6 does not have.
    await new Promise<void>((complete, error) => {
      const options = { method: "POST", headers, gzipThreshold: 0 };
      transport.send("/write?db=bench&precision=ns", lines.join("\n"), options, { next: () => {}, complete, error });
    });
  }
  const { bytes } = link;
  agent.destroy();
  const query = new URLSearchParams({ db: "bench", q: "SELECT count(*) FROM /.*/" });
  const answer = await (await fetch(`${server.url}/query?${query}`)).json();
  const count = Object(answer).results[0].series[0].values[0][1];
  if (count !== batches.flat().length) throw new Error(`InfluxDB has ${count} of ${batches.flat().length} rows.`);
  return bytes;
}
