// How people and loggers name a time zone. The daemon checks settings with this, so it loads no parser.

/** Hours east of UTC. Where regions use one abbreviation for different zones, each is listed. */
const abbreviations: Record<string, number[]> = {
  ...{ Z: [0], UT: [0], UTC: [0], GMT: [0], WET: [0], WEST: [1], BST: [1], IST: [5.5, 1, 2] },
  ...{ CET: [1], CEST: [2], MEZ: [1], MESZ: [2], EET: [2], EEST: [3], MSK: [3], WAT: [1], SAST: [2], EAT: [3] },
  ...{ NST: [-3.5], NDT: [-2.5], AST: [-4, 3], ADT: [-3], EST: [-5], EDT: [-4], CST: [-6, 8], CDT: [-5], BRT: [-3] },
  ...{ MST: [-7], MDT: [-6], PST: [-8], PDT: [-7], AKST: [-9], AKDT: [-8], HST: [-10] },
  ...{ PKT: [5], WIB: [7], SGT: [8], HKT: [8], JST: [9], KST: [9] },
  ...{ AWST: [8], ACST: [9.5], ACDT: [10.5], AEST: [10], AEDT: [11], NZST: [12], NZDT: [13] },
};

const offset = String.raw`(?:(?:UTC|GMT) ?)?[+-]\d\d?(?::?\d\d)?`;
const region = String.raw`(?:Africa|America|Antarctica|Asia|Atlantic|Australia|Europe|Indian|Pacific|Etc|US|Canada)(?:/[\w+-]+)+`;
export const zonePattern = `${offset}|${Object.keys(abbreviations).join("|")}|${region}`;

/** For a heading that names both the winter's zone and the summer's, as in `EST/EDT`: a place that has them. */
const places: Record<string, string> = {
  ...{ "WET/WEST": "WET", "CET/CEST": "CET", "MEZ/MESZ": "CET", "EET/EEST": "EET", "GMT/BST": "Europe/London" },
  ...{ "NST/NDT": "America/St_Johns", "AST/ADT": "America/Halifax", "EST/EDT": "America/New_York" },
  ...{ "CST/CDT": "America/Chicago", "MST/MDT": "America/Denver", "PST/PDT": "America/Los_Angeles" },
  ...{ "AKST/AKDT": "America/Anchorage", "ACST/ACDT": "Australia/Adelaide", "AEST/AEDT": "Australia/Sydney" },
  "NZST/NZDT": "Pacific/Auckland",
};

/** Zones as Windows and people spell them out. The first that fits counts. */
const spelledOut: [words: string, pair: string][] = [
  [String.raw`Central Europe(?:an)?|W\. Europe|Romance|Mitteleuropäische`, "CET/CEST"],
  [String.raw`Eastern European|E\. Europe|FLE|GTB`, "EET/EEST"],
  ["Western European", "WET/WEST"],
  ["GMT|British", "GMT/BST"],
  ["AUS Eastern|Australian Eastern", "AEST/AEDT"],
  [String.raw`Cen\. Australia|Australian Central`, "ACST/ACDT"],
  ["New Zealand", "NZST/NZDT"],
  ["Newfoundland", "NST/NDT"],
  ["Atlantic", "AST/ADT"],
  ["Eastern", "EST/EDT"],
  ["Central", "CST/CDT"],
  ["Mountain", "MST/MDT"],
  ["Pacific", "PST/PDT"],
  ["Alaskan?", "AKST/AKDT"],
];

/** The seconds east of UTC that `-05:00`, `GMT+1` or `CEST` can mean. None for any other text. */
export function offsetsOf(name: string): number[] {
  const [, sign, hours, minutes = 0] = /^(?:(?:UTC|GMT) ?)?([+-])(\d\d?):?([0-5]\d)?$/i.exec(name) ?? [];
  if (!sign) return (abbreviations[name.toUpperCase()] ?? []).map((east) => east * 3600);
  return Number(hours) > 23 ? [] : [(sign === "-" ? -1 : 1) * (Number(hours) * 3600 + Number(minutes) * 60)];
}

/** Whether it is a place with its rules, such as `Europe/Berlin`. The system's own `BST` is in Bangladesh. */
export function isRegion(name: string): boolean {
  try {
    return !/^([+-]|BST$)/i.test(name) && Boolean(new Intl.DateTimeFormat("en", { timeZone: name }));
  } catch {
    return false;
  }
}

export const isZone = (name: string): boolean => offsetsOf(name).length === 1 || isRegion(name);

function offsetName(seconds: number): string {
  const clock = new Date(Math.abs(seconds) * 1000).toISOString().slice(11, 16);
  return seconds === 0 ? "UTC" : `${seconds < 0 ? "-" : "+"}${clock}`;
}

const pairs = Object.keys(places)
  .map((pair) => pair.split("/"))
  .map(([winter, summer]) => `${winter} ?/ ?${summer}|${summer} ?/ ?${winter}`)
  .join("|");

const mentions = [
  // Windows' Performance Monitor gives minutes west.
  /(?<=^\(PDH-[CT]SV [\d.]+\) )\(.*\)\((?<west>-?\d+)\)/,
  // It comes first, since `Etc/GMT-1` is an hour east, and a place knows its summer time.
  new RegExp(String.raw`\b(?<place>${region})`),
  new RegExp(`(?<![A-Za-z])(?<pair>${pairs})(?![A-Za-z])`),
  /(?<![a-z])(?:UTC|GMT) ?(?<hours>[+−–-] ?\d\d?[.,](?:00?|50?|75))(?!\d)/i,
  /(?<![a-z])(?<name>(?:UTC|GMT) ?[+−–-] ?\d\d?(?::?\d\d)?)(?!\.?\d)/i,
  /(?<![\w:])(?<name>[+−-]\d\d:\d\d)\b/,
  new RegExp(
    `(?<![A-Za-z])(?<name>${Object.keys(abbreviations)
      .filter((name) => name.length > 2)
      .join("|")})(?![A-Za-z])`,
  ),
  /(?<![a-z])(?<name>utc|gmt)(?![a-z])/i,
];

/** The zone that a heading such as `Date Time, GMT-05:00` names, as `timezone` takes it, and the rest of the heading. */
export function zoneInText(text: string): { zones: string[]; rest: string } | undefined {
  for (const mention of mentions) {
    const found = mention.exec(text);
    if (!found) continue;
    const plain = (part = ""): string => part.replaceAll(" ", "").replace(/[−–]/, "-").replace(",", ".");
    const { west, hours, name, pair, place: named } = found.groups ?? {};
    const place = named ?? places[plain(pair)] ?? places[plain(pair).split("/").reverse().join("/")];
    const offsets = west ? [Number(west) * -60] : hours ? [Number(plain(hours)) * 3600] : offsetsOf(plain(name));
    const zones = place && isRegion(place) ? [place] : offsets.map(offsetName);
    if (zones.length > 0) return { zones, rest: text.replace(found[0], "") };
  }
  return undefined;
}

/** A name such as `Eastern Standard Time` is a place with summer time to Windows, and one offset to a logger. */
export function zoneSpelledOut(text: string): { place: string; fixed: string } | undefined {
  for (const [words, pair] of spelledOut) {
    const found = new RegExp(
      String.raw`\b(?:${words}) (?:Standard |Normal|(Daylight |Summer |Sommer))?(?:Time|zeit)`,
      "i",
    ).exec(text);
    if (!found || /^GMT time/i.test(found[0])) continue;
    const [offset = 0] = offsetsOf(pair.split("/")[found[1] ? 1 : 0] as string);
    return { place: places[pair] as string, fixed: offsetName(offset) };
  }
  return undefined;
}
