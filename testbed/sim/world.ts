import { createHash } from "node:crypto";
import path from "node:path";
import { pipelinesOnHub } from "../../hub/query/steps/module.js";
import type { HubNode } from "../../hub/receive/node.js";
import { hubRole } from "../../hub/role.js";
import type { SpokeNode } from "../../spoke/node.js";
import { pipelinesOnSpoke } from "../../spoke/pipelines.js";
import { spokeRole } from "../../spoke/role.js";
import { inThisProcess } from "../../src/pipeline/engine/perform.js";
import type { Module, Node, Role } from "../../src/platform/module.js";
import type { System } from "../../src/platform/system/system.js";
import { Dice } from "./dice.js";
import { type Image, SimDisk } from "./disk.js";
import { haltedMessage } from "./life.js";
import { SimLink } from "./link.js";
import { Machine } from "./machine.js";
import { DeviceModel, HubModel } from "./model.js";
import { removeTree } from "./platform/real-files.js";
import { setStage } from "./platform/stage.js";
import type { Surroundings } from "./surroundings.js";
import { Timeline } from "./timeline.js";

export interface Device {
  /** Its spoke's ID, which a clone shares. */
  id: string;
  machine: Machine<SpokeNode>;
  link: SimLink;
  model: DeviceModel;
  /** It has no link at all. */
  isOffline: boolean;
  /** Where its pipeline's source is, which no fault touches. */
  sensors: SimDisk;
  backup?: { image: Image; written: number; logged: number; artifacts: Set<string> };
}

/** The role, with its runs in this process. */
function withPipelines<N extends Node>(role: Role<N>, pipelines: Module<N>): Role<N> {
  return { ...role, modules: role.modules.map((module) => (module.name === pipelines.name ? pipelines : module)) };
}
const spokeRoleOn = (system: System): Role<SpokeNode> =>
  withPipelines(spokeRole, pipelinesOnSpoke({ execute: inThisProcess(system) }));
const hubRoleOn = (system: System): Role<HubNode> =>
  withPipelines<HubNode>(hubRole, pipelinesOnHub({ execute: inThisProcess(system) }));

/** Everything in one seed's run. */
export class World implements Surroundings {
  readonly timeline = new Timeline();
  /** For what happens. */
  readonly dice: Dice;
  readonly delays: Dice;
  readonly disks: SimDisk[] = [];
  readonly drives: SimDisk[] = [];
  readonly devices: Device[] = [];
  readonly hub: Machine<HubNode>;
  readonly hubModel = new HubModel();
  hubBackup?: Image;
  /** Set where `hub` is a relay: the hub above it, and the link to that. */
  upstream?: { machine: Machine<HubNode>; link: SimLink };
  /** Whether the top hub keeps a rollup of the written rows. */
  hasRollup = false;
  readonly media: string;
  /** Whether the devices get rows as well as files. Parquet and SQL make such a seed several times dearer. */
  hasTables = false;
  /** Whether the hub gives orders. */
  hasOrders = false;
  /** The hash of each file that it has sent, or tried to. */
  readonly orderedFiles: string[] = [];
  /** The first promise that was broken. */
  failure?: string;
  readonly counts = new Map<string, number>();
  readonly #digest = createHash("sha256");

  constructor(
    readonly folder: string,
    seed: number | string,
    private readonly trace?: (line: string) => void,
  ) {
    [this.dice, this.delays] = [new Dice(`events ${seed}`), new Dice(`delays ${seed}`)];
    removeTree(folder);
    this.media = path.join(folder, "media");
    setStage(this);
    this.hub = new Machine(this, "hub", this.addDisk("hub"), hubRoleOn);
  }

  get isTraced(): boolean {
    return this.trace !== undefined;
  }

  get machines(): Machine[] {
    return [this.hub, ...(this.upstream ? [this.upstream.machine] : []), ...this.devices.map(({ machine }) => machine)];
  }

  /** The hub that all data ends up on. */
  get topHub(): Machine<HubNode> {
    return this.upstream?.machine ?? this.hub;
  }

  /** The same for two runs only if the same things happened at the same moments. */
  get digest(): string {
    return this.#digest.copy().digest("hex").slice(0, 16);
  }

  addDisk(name: string): SimDisk {
    const disk = new SimDisk(path.join(this.folder, name), this.timeline);
    this.disks.push(disk);
    return disk;
  }

  addUpstream(): Machine<HubNode> {
    const machine = new Machine(this, "upstream", this.addDisk("upstream"), hubRoleOn);
    const link = new SimLink(this, this.hub, machine);
    this.hub.networkOf = (life) => link.networkOf(life);
    this.upstream = { machine, link };
    return machine;
  }

  addDevice(id: string, name = id): Device {
    const machine = new Machine(this, name, this.addDisk(name), spokeRoleOn);
    const link = new SimLink(this, machine, this.hub);
    machine.networkOf = (life) => link.networkOf(life);
    const sensors = this.addDisk(`${name}-sensors`);
    sensors.owner = machine;
    const device = { id, machine, link, sensors, model: new DeviceModel(), isOffline: false };
    this.devices.push(device);
    return device;
  }

  /** `kind` is what the totals count it as. */
  note(text: string, kind?: string): void {
    this.#digest.update(`${this.timeline.now} ${this.timeline.events} ${text}`);
    if (kind) this.counts.set(kind, (this.counts.get(kind) ?? 0) + 1);
    this.trace?.(`${(this.timeline.now / 1000).toFixed(3).padStart(12)}  ${text}`);
  }

  log(line: string): void {
    if (!line.includes(haltedMessage)) this.trace?.(`${" ".repeat(16)}${line.replace(/"time":"[^"]*",/, "")}`);
  }

  fail(problem: string): void {
    this.log(`BROKEN: ${problem}`);
    this.failure ??= problem;
  }
}
