const [minute, hour, day] = [60_000, 3_600_000, 86_400_000];

/** Each ends now, and has this many slots of this length. */
const recent = {
  "1h": [60, minute],
  "1d": [72, 20 * minute],
  "7d": [84, 2 * hour],
  "30d": [60, 12 * hour],
  "1y": [73, 5 * day],
} as const;
type Recent = keyof typeof recent;
export type RangeName = Recent | "all";
export const rangeNames = [...Object.keys(recent), "all"] as RangeName[];

const mostSlots = 84;
const steps = [minute, 5 * minute, 20 * minute, hour, 2 * hour, 6 * hour, 12 * hour];

/** Equal slots of time, in Unix milliseconds. */
export interface Axis {
  range: RangeName;
  from: number;
  step: number;
  slots: number;
}

export interface Extent {
  earliest: number;
  latest: number;
}

/** The shortest range that shows all of a young table; else the last month, unless that is empty. */
function fitting({ earliest, latest }: Extent, now: number): RangeName {
  const reaches = (name: Recent, time: number): boolean => time >= now - recent[name][0] * recent[name][1];
  const short = (["1h", "1d", "7d", "30d"] as const).find((name) => reaches(name, earliest));
  return short ?? (reaches("30d", latest) ? "30d" : "all");
}

export function axisOf(extent: Extent, now: number, range = fitting(extent, now)): Axis {
  if (range !== "all") {
    const [slots, step] = recent[range];
    return { range, from: (Math.floor(now / step) + 1 - slots) * step, step, slots };
  }
  const least = (extent.latest - extent.earliest) / (mostSlots - 2);
  const step = steps.find((one) => one >= least) ?? Math.ceil(least / day) * day;
  const first = Math.floor(extent.earliest / step);
  return { range, from: first * step, step, slots: Math.floor(extent.latest / step) - first + 1 };
}
