// Units as headers write them, and as a Parquet file holds them.
import { z } from "zod";

const symbols = String.raw`(?:[kMGmµuhcdn]?(?:m|g|s|A|V|W|Wh|VA|VAh|[vV][aA][rR]h?|J|N|Nm|Pa|Hz|[lL]|bar|mol|S|Ah|B|Ohms?|Ω|t)|[°º]\s?[CFK]?|℃|%\s?(?:RH|rH|rF|sat)?|[CFK])`;
const words =
  "deg(?:rees?)?[ _]?[a-z]{0,10}|volts?|amps?|watts?|met(?:er|re)s?|feet|ft|in|inch(?:es)?|mi|nmi|kn|kts?|knots?|mph|kph|rpm|psia?|psig|mb|dbar|mmhg|inhg|pp[mbt]|psu|ntu|fnu|lux|lx|dba?|dbm|gal|gpm|cfm|cfs|lbs?|percent|counts?|unitless|none|sec(?:onds?)?|min(?:utes?)?|h|hr|hours?|d|dy|days?|mo|mn|yr|TS|RN|UTC";
const power = String.raw`(?:\^?-?\d|[²³])?`;
const one = new RegExp(`^(?:${symbols})${power}$`);
const oneWord = new RegExp(`^(?:${words})${power}$`, "i");

/** `[kW]` is `kW`. */
export const bareUnit = (text: string): string =>
  text
    .trim()
    .replace(/^[[(](.*)[\])]$/, "$1")
    .trim();

export function isUnit(text: string): boolean {
  const unit = bareUnit(text);
  if (unit === "" || unit.length > 30) return false;
  return (
    oneWord.test(unit) || one.test(unit) || unit.split(/[/·* ]+/).every((part) => one.test(part) || oneWord.test(part))
  );
}

/** The unit in a name such as `Temp (°C)`, `Flow [l/min]`, `Cond µS/cm` or `Temp, °C (LGR S/N: 1)`. */
export function unitInName(name: string): string | undefined {
  const candidates = [
    ...name.matchAll(/\(([^()]*)\)|\[([^[\]]*)\]|, ([^(,]+)| (?![[(])([^\s/]*[°%µ/][^\s/]*(?:\/\S+)?)$/g),
  ];
  return candidates
    .map(([, round, square, listed, last]) => (round ?? square ?? listed ?? last ?? "").trim())
    .find((unit) => isUnit(unit) && !/^[hdnt]$/.test(unit));
}

const columnMetadata = z.array(z.tuple([z.string(), z.object({ unit: z.string().optional() })]));

/** By column, from a footer's metadata. A file from elsewhere may hold anything there, and is no worse for it. */
export function unitsIn(text: unknown): Map<string, string> {
  try {
    const columns = columnMetadata.parse(JSON.parse(String(text)));
    return new Map(
      columns.flatMap(([name, { unit }]) => (unit ? [[name, unit.replace(/\p{Cc}/gu, " ").slice(0, 100)]] : [])),
    );
  } catch {
    return new Map();
  }
}
