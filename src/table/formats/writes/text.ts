/** Where a body's text begins: after the byte-order mark that Windows programs put first. */
export const bodyStart = (bytes: Buffer): number => (bytes.toString("hex", 0, 3) === "efbbbf" ? 3 : 0);

/** Nanoseconds in each unit that `precision` can name. InfluxDB 1 spells some differently. */
export const precisions = { ns: 1, n: 1, us: 1e3, u: 1e3, µ: 1e3, ms: 1e6, s: 1e9, m: 6e10, h: 3.6e12 };
