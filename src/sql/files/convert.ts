// SQL that moves single values between types, where the types alone do not say that they fit.
import { isMoment, isNumber } from "./types.js";

/** Whether some values of one type may be exactly of the other. Text counts only where it may be parsed. */
export function mayFit(from: string, to: string, parses: boolean): boolean {
  if (from === "VARCHAR") return parses && (isNumber(to) || isMoment(to) || to === "BOOLEAN");
  return [from, to].every(isNumber) || [from, to].every(isMoment);
}

/** Numbers go by their digits, since a direct cast finds 2^63 equal to the double next to it. */
function attempt(value: string, to: string): string {
  return `try(CAST(CAST(${value} AS ${isNumber(to) ? "VARCHAR" : "TIMESTAMP"}) AS ${to}))`;
}

/** A number's text without its exponent, its point, and the zeros at both ends. */
const significant = (text: string): string => `trim(regexp_replace(${text}, '[eE].*|[^0-9]', '', 'g'), '0')`;

const numberText = String.raw`(?i)\s*([+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|-?inf(inity)?)\s*`;

function parsed(text: string, to: string): { converted: string; isExact: string } {
  const converted = `try(CAST(${text} AS ${to}))`;
  if (to === "BOOLEAN") return { converted, isExact: `lower(${text}) IN ('true', 'false')` };
  if (isNumber(to)) {
    const sameDigits = `${significant(text)} = ${significant(`CAST(${converted} AS VARCHAR)`)}`;
    return { converted, isExact: `regexp_full_match(${text}, '${numberText}') AND ${sameDigits}` };
  }
  const instant = `try(CAST(${text} AS TIMESTAMPTZ))`;
  const isCut = String.raw`regexp_matches(${text}, '\.\d{${to.endsWith("_NS") ? 9 : 6}}\d*[1-9]')`;
  if (to.endsWith("_NS")) return { converted, isExact: `NOT ${isCut}` };
  const inUtc = attempt(instant, to);
  return { converted: inUtc, isExact: `NOT ${isCut} AND try(CAST(${inUtc} AS TIMESTAMPTZ)) = ${instant}` };
}

/** A value as another type where that is exact, and as it is where it is not. One of the two is null. */
export function split(value: string, from: string, to: string): { fitting: string; misfit: string } {
  const cast = attempt(value, to);
  const { converted, isExact } =
    from === "VARCHAR" ? parsed(value, to) : { converted: cast, isExact: `${attempt(cast, from)} = ${value}` };
  const fits = `${converted} IS NOT NULL AND ${isExact}`;
  return {
    fitting: `CASE WHEN ${fits} THEN ${converted} END`,
    misfit: `CASE WHEN ${fits} THEN NULL ELSE ${value} END`,
  };
}
