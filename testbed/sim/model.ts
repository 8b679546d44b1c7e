/** One content of one path, which a device has had. */
export interface Artifact {
  path: string;
  sha256: string;
  /** The device's ledger has been seen to name it. */
  isDeclared?: boolean;
  /** The simulator destroyed the device's copy, or set a policy that may drop it. */
  goneFromSpoke?: boolean;
}

/** The numbered rows that went into one table by one device. */
export interface Rows {
  /** Every row below this number has been acknowledged. */
  acknowledged: number;
  /** Rows from there up to this number have been sent, with no answer yet. */
  sent: number;
  /** The true time at which each row was acknowledged, or reached its source file. */
  takenAt: number[];
  /** Ranges that a fault took for good, ends excluded. */
  mayBeLost: [from: number, to: number][];
  /** Ranges that a device which went back in time may deliver again. */
  mayRepeat: [from: number, to: number][];
}

/** Row `n`'s own `time`, which has nothing to do with when it is taken in. Two or three share each hour. */
export const timeOfRow = (n: number): number => Date.UTC(2029, 5, 1) + n * 25 * 60_000;

export const isIn = (ranges: Rows["mayBeLost"], n: number): boolean => ranges.some(([from, to]) => from <= n && n < to);

export const keyOf = ({ path, sha256 }: Artifact): string => `${path} ${sha256}`;

const noRows = (): Rows => ({ acknowledged: 0, sent: 0, takenAt: [], mayBeLost: [], mayRepeat: [] });

/** All that one device was given, in plain collections. */
export class DeviceModel {
  readonly artifacts = new Map<string, Artifact>();
  readonly tables = { written: noRows(), logged: noRows() };
  /** By name, the latest of the files that were sent that it has been seen to have. */
  readonly inbox = new Map<string, number>();
  /** It has forgotten part of its ledger, so the hub may wait for ever for what only that part declared. */
  hasForgotten = false;

  add({ path, sha256 }: Artifact): Artifact {
    const artifact = this.artifacts.get(keyOf({ path, sha256 })) ?? { path, sha256 };
    this.artifacts.set(keyOf(artifact), artifact);
    return artifact;
  }
}

/** What the hub has been seen to hold, by `spoke path hash`. */
export class HubModel {
  readonly held = new Set<string>();
  /** What it held until the simulator damaged the file or put back a backup. */
  readonly taken = new Set<string>();
  /** Files that the simulator damaged, and that have not been seen whole since. */
  readonly damaged = new Set<string>();
  /** Files that were hashed since the hub last started. */
  readonly hashed = new Set<string>();
  wasRestored = false;
}
