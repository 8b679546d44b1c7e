// The fields of the NMEA 0183 sentences that carry readings. An empty field, or one marked invalid, is null.
import type { Row } from "./format.js";

/** The address, such as `GPGGA`, and then the fields, so that the first has the number 1 as in the manuals. */
export type Fields = string[];

interface Layout {
  /** The fewest fields that it has in any version of the standard. */
  least: number;
  /** The field with its time of day. */
  clock?: number;
  read(fields: Fields): Row;
}

function number(text = ""): number | null {
  if (text.trim() === "") return null;
  if (!/^ *[+-]?(\d+\.?\d*|\.\d+)$/.test(text)) throw new Error(`${JSON.stringify(text.slice(0, 30))} is not a number`);
  return Number(text);
}

function whole(text?: string): bigint | null {
  const value = number(text);
  return value === null ? null : BigInt(Math.trunc(value));
}

/** A number whose next field is a direction. West, south and left are negative. */
function signed(fields: Fields, at: number): number | null {
  const value = number(fields[at]);
  return value && /^[WSL]$/.test(fields[at + 1] ?? "") ? -value : value;
}

/** `4807.038,N` is 48° 07.038′. Ten places keep the finest fix, and drop the noise of dividing by 60. */
function degrees(fields: Fields, at: number, sides: string, limit: number): number | null {
  const [value, side] = [number(fields[at]), fields[at + 1] ?? ""];
  if (value === null) return null;
  const angle = Math.trunc(value / 100) + (value % 100) / 60;
  if (value < 0 || value % 100 >= 60 || angle > limit || side.length !== 1 || !sides.includes(side))
    throw new Error(`${fields[at]},${side} is not a position`);
  return Number(angle.toFixed(10)) * (side === sides[0] ? 1 : -1) + 0;
}

function position(fields: Fields, at: number, valid: boolean): Row {
  const [latitude, longitude] = [degrees(fields, at, "NS", 90), degrees(fields, at + 2, "EW", 180)];
  return valid ? { latitude, longitude, valid } : { latitude: null, longitude: null, valid };
}

/** Numbers by their fields' places. */
const numbers = (fields: Fields, places: Record<string, number>, valid = true): Row =>
  Object.fromEntries(Object.entries(places).map(([name, at]) => [name, valid ? number(fields[at]) : null]));

const plain = (least: number, places: Record<string, number>): Layout => ({
  least,
  read: (fields) => numbers(fields, places),
});

const windUnits: Record<string, string> = { N: "knots", M: "ms", K: "kmh", S: "mph" };

const layouts: Record<string, Layout> = {
  GGA: {
    least: 12,
    clock: 1,
    read: (f) => ({
      ...position(f, 2, Number(f[6]) > 0),
      fix_quality: whole(f[6]),
      satellites: whole(f[7]),
      ...numbers(f, { hdop: 8, altitude_m: 9, geoid_separation_m: 11 }, Number(f[6]) > 0),
    }),
  },
  GNS: {
    least: 10,
    clock: 1,
    read: (f) => ({
      ...position(f, 2, /[^N]/.test(f[6] ?? "")),
      satellites: whole(f[7]),
      ...numbers(f, { hdop: 8, altitude_m: 9, geoid_separation_m: 10 }),
    }),
  },
  RMC: {
    least: 11,
    clock: 1,
    read: (f) => ({
      ...position(f, 3, f[2] === "A"),
      ...numbers(f, { speed_knots: 7, course_true: 8 }, f[2] === "A"),
      variation: signed(f, 10),
    }),
  },
  GLL: { least: 4, clock: 5, read: (f) => position(f, 1, f[6] !== "V") },
  ZDA: { least: 4, clock: 1, read: () => ({}) },
  GST: { ...plain(8, { latitude_error_m: 6, longitude_error_m: 7, altitude_error_m: 8 }), clock: 1 },
  GSA: plain(17, { pdop: 15, hdop: 16, vdop: 17 }),
  VTG: {
    least: 4,
    // Before version 2.3 no letter followed each number.
    read: (f) =>
      f.length < 9
        ? numbers(f, { course_true: 1, course_magnetic: 2, speed_knots: 3 })
        : numbers(f, { course_true: 1, course_magnetic: 3, speed_knots: 5 }, f[9] !== "N"),
  },
  HDT: plain(2, { heading_true: 1 }),
  THS: { least: 2, read: (f) => numbers(f, { heading_true: 1 }, f[2] !== "V") },
  HDM: plain(2, { heading_magnetic: 1 }),
  HDG: { least: 5, read: (f) => ({ heading_sensor: number(f[1]), deviation: signed(f, 2), variation: signed(f, 4) }) },
  ROT: { least: 2, read: (f) => numbers(f, { turn_degrees_per_minute: 1 }, f[2] !== "V") },
  RSA: {
    least: 2,
    read: (f) => ({ ...numbers(f, { rudder: 1 }, f[2] !== "V"), ...numbers(f, { rudder_port: 3 }, f[4] !== "V") }),
  },
  VHW: plain(8, { heading_true: 1, heading_magnetic: 3, water_speed_knots: 5 }),
  VLW: plain(4, { distance_total_nmi: 1, distance_trip_nmi: 3 }),
  DBT: plain(6, { depth_m: 3 }),
  DPT: plain(2, { depth_m: 1, depth_offset_m: 2 }),
  MTW: plain(2, { water_temperature_c: 1 }),
  MWD: plain(8, { wind_direction_true: 1, wind_direction_magnetic: 3, wind_speed_knots: 5, wind_speed_ms: 7 }),
  MWV: {
    least: 4,
    read: (f) => ({
      wind_reference: f[2] === "T" ? "true" : "relative",
      ...numbers(f, { wind_angle: 1, [`wind_speed_${windUnits[f[4] ?? ""] ?? "unknown"}`]: 3 }, f[5] !== "V"),
    }),
  },
  MDA: plain(20, {
    ...{ pressure_bar: 3, air_temperature_c: 5, water_temperature_c: 7, humidity_percent: 9, dew_point_c: 11 },
    ...{ wind_direction_true: 13, wind_direction_magnetic: 15, wind_speed_knots: 17, wind_speed_ms: 19 },
  }),
  RPM: {
    least: 5,
    read: (f) => ({
      [f[1] === "S" ? "shaft" : "engine"]: whole(f[2]),
      ...numbers(f, { rpm: 3, pitch_percent: 4 }, f[5] !== "V"),
    }),
  },
};

export const sentences = new Map(Object.entries(layouts));

export const columnNames = (): string[] => [
  ...Object.values(layouts).flatMap(({ read }) => Object.keys(read([]))),
  ...Object.values(windUnits).map((unit) => `wind_speed_${unit}`),
  ...["shaft", "fields"],
];
