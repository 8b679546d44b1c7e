import fs from "node:fs";
import path from "node:path";
import YAML from "yaml";
import { Daemon, freePort, hubward, type Ran } from "../harness/processes.js";
import { putFile, type Site } from "../harness/site.js";
import { builds } from "./build.js";

/** Dotted keys, as `config set` takes them. */
export type Settings = Record<string, unknown>;
// biome-ignore lint/suspicious/noExplicitAny: the replies of two versions have no one type.
export type Reply = any;

export const mainOf = (build: string): string => path.join(build, "src/main.js");

/** A node's directory and the build that runs it. It is reached only as a user would: by command, HTTP and files. */
export class RealNode {
  readonly dir: string;
  daemon?: Daemon;
  /** An admin token. */
  token = "";

  constructor(
    readonly site: Site,
    readonly id: string,
    public build: string,
  ) {
    this.dir = site.path(id);
    site.onClose(() => this.stop("SIGKILL"));
  }

  try(...args: string[]): Promise<Ran> {
    return hubward(this.dir, [...args, "--json"], { main: mainOf(this.build) });
  }

  /** Runs a command with `--json`, and throws unless it succeeds. */
  async run(...args: string[]): Promise<Reply> {
    const { code, stdout, stderr } = await this.try(...args);
    if (code !== 0) throw new Error(`${this.id}: hubward ${args.join(" ")} exited with ${code}: ${stderr}${stdout}`);
    return JSON.parse(stdout);
  }

  configure(settings: Settings, folder = ""): void {
    const file = path.join(this.dir, folder, "hubward.yaml");
    const document = YAML.parseDocument(fs.readFileSync(file, "utf8"));
    for (const [key, value] of Object.entries(settings)) document.setIn(key.split("."), value);
    fs.writeFileSync(file, document.toString());
  }

  put(file: string, content: string | Uint8Array): string {
    return putFile(path.join(this.dir, file), content);
  }

  read(file: string): Buffer {
    return fs.readFileSync(path.join(this.dir, file));
  }

  async serve(): Promise<void> {
    // An unset variable leaves `listen` to the settings.
    this.daemon = await Daemon.start(this.dir, { HUBWARD_LISTEN: undefined }, mainOf(this.build));
  }

  async stop(signal?: NodeJS.Signals): Promise<void> {
    await this.daemon?.stop(signal);
    this.daemon = undefined;
  }

  /** Kills the daemon, if there is one, and starts today's code on what it left. */
  async upgrade(): Promise<void> {
    const wasServing = this.daemon !== undefined;
    await this.stop("SIGKILL");
    this.build = builds.current;
    if (wasServing) await this.serve();
  }

  request(method: string, route: string, body?: unknown, headers?: Record<string, string>): Promise<Response> {
    return fetch(`${this.daemon?.url}${route}`, {
      method,
      redirect: "manual",
      headers: { authorization: `Bearer ${this.token}`, ...headers },
      body: typeof body === "object" ? JSON.stringify(body) : (body as string | undefined),
    });
  }

  /** Calls the daemon, which is quicker than a command, and throws unless it succeeds. */
  async call(method: string, route: string, body?: unknown, headers?: Record<string, string>): Promise<Reply> {
    const response = await this.request(method, route, body, headers);
    const text = await response.text();
    if (!response.ok) throw new Error(`${this.id}: ${method} ${route} answered ${response.status}: ${text}`);
    return text && JSON.parse(text);
  }

  async addToken(name: string, level: string, ...flags: string[]): Promise<string> {
    return (await this.run("tokens", "add", name, "--level", level, ...flags)).token;
  }
}

/** An empty folder that every node of the site may use as a drive. */
export function drive(site: Site, name: string): string {
  fs.mkdirSync(site.path("media", name), { recursive: true });
  return site.path("media", name);
}

const everyNode = (site: Site): Settings => ({ "bundles.allowed_dirs": [site.path("media")], "storage.min_free": 0 });

export class RealHub extends RealNode {
  /** It keeps its port across restarts. */
  url = "";

  static async start(site: Site, build: string, id = "hub", settings: Settings = {}): Promise<RealHub> {
    const hub = new RealHub(site, id, build);
    const listen = `127.0.0.1:${await freePort()}`;
    hub.url = `http://${listen}`;
    hub.token = (await hub.run("init", "hub", "--id", id, "--url", hub.url)).admin_token;
    hub.configure({ ...everyNode(site), listen, ...settings });
    await hub.serve();
    return hub;
  }

  async #invite(id: string, fields: object): Promise<string> {
    return (await this.call("POST", "/api/v1/sync-spokes", { spoke_id: id, ...fields })).join;
  }

  /** A spoke that has joined, with no daemon yet. `url` is where it reaches the hub, such as through a `Link`. */
  async addSpoke(build: string, id: string, settings: Settings = {}, url = this.url): Promise<RealNode> {
    const spoke = new RealNode(this.site, id, build);
    await spoke.run("init", "spoke", "--join", await this.#invite(id, { url }));
    spoke.configure({
      ...everyNode(this.site),
      listen: "127.0.0.1:0",
      "sync.max_backoff": "500ms",
      "ingest.flush_age": "1h",
      ...settings,
    });
    return spoke;
  }

  /** A serving hub that forwards to this one. `settings` are those of its upstream spoke. */
  async addRelay(build: string, id: string, settings: Settings = {}): Promise<RealHub> {
    const relay = await RealHub.start(this.site, build, id);
    await relay.stop();
    await relay.run("init", "spoke", "--join", await this.#invite(id, { relay: true }));
    relay.configure({ ...everyNode(this.site), ...settings }, "upstream");
    await relay.serve();
    return relay;
  }

  async rows(sql: string): Promise<unknown[][]> {
    return (await this.call("POST", "/api/v1/query", { sql })).data;
  }

  /** What the hub says that it holds and lacks of a spoke. */
  coverage(id: string): Promise<Reply> {
    return this.call("GET", `/api/v1/sync-spokes/${id}`);
  }
}
