import { type Daemon, freePort, hubwardJson } from "../harness/processes.js";
import type { Site } from "../harness/site.js";

/** A real daemon that comes back on the same port. */
export class Station {
  daemon?: Daemon;
  token = "";

  constructor(
    private readonly site: Site,
    readonly dir: string,
    readonly url: string,
    private readonly env: NodeJS.ProcessEnv = {},
  ) {}

  async start(): Promise<void> {
    this.daemon = await this.site.serve(this.dir, { HUBWARD_LISTEN: new URL(this.url).host, ...this.env });
  }

  async kill(): Promise<void> {
    await this.daemon?.stop("SIGKILL");
  }

  fetch(route: string, init: RequestInit = {}): Promise<Response> {
    const headers = { authorization: `Bearer ${this.token}`, ...init.headers };
    return fetch(this.url + route, { ...init, headers });
  }

  /** A GET, or with a body a POST, under `/api/v1/`. It throws unless that succeeds. */
  async call<T>(route: string, body?: object): Promise<T> {
    const response = await this.fetch(`/api/v1/${route}`, body && { method: "POST", body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${route} answered ${response.status}: ${await response.text()}`);
    return (await response.json()) as T;
  }
}

export type RoleName = "hub" | "spoke";
export type Rig = Record<RoleName, Station>;
export const spokeId = "ship";

export interface RigOptions {
  dirs?: Partial<Record<RoleName, string>>;
  env?: Partial<Record<RoleName, NodeJS.ProcessEnv>>;
  /** Puts something in front of the hub, and gives its URL. */
  front?(hubUrl: string): Promise<string>;
}

/** A hub and a spoke, set up by the real commands, and running. */
export async function startRig(site: Site, { dirs, env, front }: RigOptions = {}): Promise<Rig> {
  const station = async (role: RoleName): Promise<Station> =>
    new Station(site, dirs?.[role] ?? site.path(role), `http://127.0.0.1:${await freePort()}`, env?.[role]);
  const hub = await station("hub");
  hub.token = (await hubwardJson<{ admin_token: string }>(hub.dir, ["init", "hub", "--id", "shore"])).admin_token;
  await hub.start();
  const url = (await front?.(hub.url)) ?? hub.url;
  const { join } = await hub.call<{ join: string }>("sync-spokes", { spoke_id: spokeId, url });
  const spoke = await station("spoke");
  await hubwardJson(spoke.dir, ["init", "spoke", "--join", "-"], { input: join });
  spoke.token = (await hubwardJson<{ token: string }>(spoke.dir, ["tokens", "add", "rig", "--level", "admin"])).token;
  await spoke.start();
  return { hub, spoke };
}
