import pg from "pg";
import { sha256 } from "../../protocol/crypto.js";
import { type NodeOptions, startHub, type TestHub } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { parquet } from "../harness/sql.js";

/** A hub that listens for PostgreSQL's clients. */
export class Door {
  private constructor(
    private readonly site: Site,
    readonly hub: TestHub,
    readonly port: number,
  ) {}

  static async open(site: Site, options: NodeOptions = {}): Promise<Door> {
    const hub = await startHub(site, { ...options, settings: { "pgwire.listen": "127.0.0.1:0", ...options.settings } });
    const listening = async (): Promise<{ address: string } | undefined> =>
      (await hub.status()).pgwire as { address: string } | undefined;
    const { address } = await eventually("the PostgreSQL port", listening);
    return new Door(site, hub, Number(address.split(":")[1]));
  }

  async deliver(spoke: string, path: string, select: string): Promise<void> {
    const bytes = await parquet(select);
    const arrivals = [{ path, sha256: sha256(bytes), size: bytes.length, content: { bytes } }];
    await this.hub.node.committer.commit({ spoke, route: "link", arrivals });
  }

  async token(name: string, more: object = {}): Promise<string> {
    return (await this.hub.call<{ token: string }>("POST", "/api/v1/tokens", { name, level: "read", ...more })).token;
  }

  /** Its rows have each value as the text that was sent. */
  async connect(config: pg.ClientConfig = {}): Promise<pg.Client> {
    const to = { host: "127.0.0.1", port: this.port, user: "anyone", password: this.hub.adminToken };
    const client = new pg.Client({ ...to, types: { getTypeParser: () => String }, ...config });
    await client.on("error", () => {}).connect();
    this.site.onClose(() => client.end());
    return client;
  }
}

export async function rowsOf(client: pg.Client, text: string, values?: unknown[]): Promise<unknown[][]> {
  return [await client.query({ text, values, rowMode: "array" })].flat().at(-1)?.rows ?? [];
}
