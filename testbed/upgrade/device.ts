// Upgrades without root: tiny packages, and a folder that stands in for a device's root. The installer, the gate and
// the daemon are the real ones. Only dpkg and systemd are played here; `npm run test:install` has the real ones.
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { byPlace, controlFolder, held, plainPackage } from "../../protocol/release/contents.js";
import { readPackage } from "../../protocol/release/read-package.js";
import { spokeRole } from "../../spoke/role.js";
import { Places, type Progress } from "../../spoke/upgrade/handover.js";
import { Installer } from "../../spoke/upgrade/installer/installer.js";
import type { Machine } from "../../spoke/upgrade/installer/machine.js";
import { type Host, host } from "../../src/node/host.js";
import { commandJson } from "../harness/commands.js";
import { noise } from "../harness/fixture.js";
import type { TestSpoke } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { putFile, type Site } from "../harness/site.js";

export interface PackageOptions {
  /** By path, beside a 200 kB `node` that every version has. */
  files?: Record<string, string | Buffer>;
  name?: string;
  arch?: string;
}

/** Whoever makes releases, with a key of their own. */
export class Maker {
  private constructor(
    private readonly folder: string,
    readonly key: string,
  ) {}

  static async create(site: Site, name = "maker"): Promise<Maker> {
    const folder = site.path(name);
    fs.mkdirSync(folder);
    const { key } = await commandJson<{ key: string }>(folder, ["release", "keygen", path.join(folder, "key")]);
    return new Maker(folder, key);
  }

  /** The path of a small .deb, whose signature is beside it. */
  async release(
    version: string,
    { files, name = "hubward-spoke", arch = "amd64" }: PackageOptions = {},
  ): Promise<string> {
    const all = {
      "usr/lib/hubward/node": noise(200_000),
      "usr/lib/hubward/dist/installer.mjs": "",
      "usr/lib/hubward/package.json": JSON.stringify({ version }),
      ...files,
    };
    const data = Object.entries(all)
      .map(([place, content]) => held(place, 0o644, Buffer.from(content)))
      .sort(byPlace);
    const control = {
      control: `Package: ${name}\nVersion: ${version}\nArchitecture: ${arch}\nMaintainer: Hubward\nDescription: a test\n`,
      md5sums: data.map((one) => `${createHash("md5").update(one.bytes).digest("hex")}  ${one.path}\n`).join(""),
    };
    const members = Object.entries(control).map(([place, text]) =>
      held(controlFolder + place, 0o644, Buffer.from(text)),
    );
    const file = path.join(this.folder, `${name}_${version}_${arch}.deb`);
    await fs.promises.writeFile(file, plainPackage({ mtime: 1_700_000_000, members: [...members, ...data] }));
    await commandJson(this.folder, ["release", "sign", file, "--key", path.join(this.folder, "key")]);
    return file;
  }
}

const patienceMs = 60_000;

export interface Mishaps {
  readyWithinMs?: number;
  /** Comes before each thing that the installer does to the machine. To throw is for that thing to fail. */
  before?(doing: keyof Machine, now: Progress | undefined): unknown;
  /** False for a daemon that never comes up. */
  starts?(now: Progress | undefined): boolean;
}

export class Device {
  /** Give it to the device's spoke: `startSpoke(site, hub, id, { system: { env: device.env } })`. */
  readonly env: NodeJS.ProcessEnv;
  #daemon?: { stop: AbortController; started: Promise<Host | undefined> };

  private constructor(readonly root: string) {
    this.env = { DPKG_ROOT: root };
  }

  /** One that has this package installed, and pins the maker's key. */
  static async create(site: Site, maker: Maker, deb: string, name = "device"): Promise<Device> {
    const device = new Device(site.path(`${name}-root`));
    site.onClose(() => device.stopDaemon());
    await device.#unpack(deb);
    fs.mkdirSync(device.path("etc/hubward"), { recursive: true, mode: 0o755 });
    await commandJson(device.root, ["release", "trust", maker.key], { env: device.env });
    return device;
  }

  path(place: string): string {
    return path.join(this.root, place);
  }

  /** By the files, and not by dpkg's record. */
  get version(): string {
    return JSON.parse(fs.readFileSync(this.path("usr/lib/hubward/package.json"), "utf8")).version;
  }

  places(spoke: TestSpoke): Places {
    return new Places(this.root, spoke.dir);
  }

  /** Waits for the spoke to ask, runs the installer, and leaves the spoke running again. */
  async upgrade(spoke: TestSpoke, mishaps?: Mishaps): Promise<Progress | undefined> {
    await eventually("the spoke to ask the installer", () => fs.existsSync(this.places(spoke).daemons("request")));
    await this.runInstaller(spoke, mishaps);
    await this.stopDaemon();
    await spoke.start();
    return this.places(spoke).progress();
  }

  runInstaller(spoke: TestSpoke, { readyWithinMs = patienceMs, before, starts }: Mishaps = {}): Promise<void> {
    const places = this.places(spoke);
    const step =
      <Args extends unknown[], T>(doing: keyof Machine, run: (...args: Args) => Promise<T>) =>
      async (...args: Args) => {
        await before?.(doing, places.progress());
        return run(...args);
      };
    const machine: Machine = {
      install: step("install", (file) => this.#unpack(file)),
      stopSpoke: step("stopSpoke", () => spoke.stop().then(() => this.stopDaemon())),
      startSpoke: step("startSpoke", async () => {
        if (starts?.(places.progress()) !== false) this.startDaemon(spoke);
      }),
      restarts: step("restarts", async () => 0),
    };
    return new Installer({
      ...{ places, machine, log: () => {} },
      // A short limit is for the new version. On a busy machine the old one would miss it too.
      get readyWithinMs() {
        return places.progress()?.phase === "trial" ? readyWithinMs : patienceMs;
      },
    }).run();
  }

  /** As systemd does it, with no wait: it may stand at its gate. */
  startDaemon({ dir, system }: TestSpoke): void {
    const stop = new AbortController();
    this.#daemon ??= {
      stop,
      started: host(spokeRole, dir, system, "daemon", true, stop.signal).catch(() => undefined),
    };
  }

  async stopDaemon(): Promise<void> {
    const daemon = this.#daemon;
    this.#daemon = undefined;
    daemon?.stop.abort();
    await (await daemon?.started)?.close();
  }

  async #unpack(deb: string): Promise<void> {
    const { id, members } = await readPackage(fs.readFileSync(deb));
    fs.rmSync(this.path("usr/lib/hubward"), { recursive: true, force: true });
    for (const { path: place, bytes } of members) {
      putFile(this.path(place.replace(controlFolder, `var/lib/dpkg/info/${id.name}.`)), bytes);
    }
    const control = fs.readFileSync(this.path(`var/lib/dpkg/info/${id.name}.control`), "utf8");
    putFile(this.path("var/lib/dpkg/status"), `${control.replace("\n", "\nStatus: install ok installed\n")}\n`);
  }
}
