import type { Meter } from "./meter.js";
import type { LinkSettings } from "./settings.js";

/** Room for one request's headers, its receipt and a connection. */
export const requestRoomBytes = 4096;
/** With less than this to spend, no data is sent. */
export const leastSpendBytes = 2 * requestRoomBytes;

const usualShare = 0.1;

/** The daily or the monthly budget, as it stands. */
export interface Allowance {
  period: "daily" | "monthly";
  limit: number;
  left: number;
  /** The last bytes of it, which only urgent data and news of the spoke may use. */
  reserve: number;
  endsAt: number;
}

function reserveOf(limit: number, { reserve = { share: usualShare } }: LinkSettings): number {
  const bytes = reserve.bytes ?? Math.ceil(limit * reserve.share);
  // A reserve too small for a request would keep nothing.
  return bytes > 0 ? Math.max(bytes, Math.min(leastSpendBytes + requestRoomBytes, Math.floor(limit / 2))) : 0;
}

/** A link's limits. With none, every amount is infinite. */
export class Budget {
  constructor(
    private readonly limits: LinkSettings,
    private readonly meter: Meter,
  ) {}

  get allowances(): Allowance[] {
    const { day, day_bytes, month_bytes } = this.meter.used;
    const today = new Date(day);
    const periods = [
      ["monthly", month_bytes, Date.UTC(today.getUTCFullYear(), today.getUTCMonth() + 1)],
      ["daily", day_bytes, today.getTime() + 86_400_000],
    ] as const;
    return periods.flatMap(([period, used, endsAt]) => {
      const limit = this.limits[`${period}_budget`];
      if (limit === undefined) return [];
      return { period, limit, left: limit - used, reserve: reserveOf(limit, this.limits), endsAt };
    });
  }

  /** The bytes that can be spent while this share of the reserve stays. */
  leftKeeping(share: number): number {
    return Math.min(...this.allowances.map(({ left, reserve }) => left - reserve * share));
  }

  /** The allowance that has nothing left while this share of its reserve stays, if one has not. */
  spentKeeping(share: number): Allowance | undefined {
    return this.allowances.find(({ left, reserve }) => left - reserve * share < leastSpendBytes);
  }
}
