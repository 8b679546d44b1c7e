import { distance } from "fastest-levenshtein";

/** "Did you mean x? " if one of the names is close to what was typed, to put in front of a remedy. */
export function suggestion(typed: string, names: Iterable<string>): string {
  const ranked = [...names].map((name) => ({ name, gap: distance(typed.toLowerCase(), name.toLowerCase()) }));
  const [best] = ranked.sort((a, b) => a.gap - b.gap);
  return best && best.gap <= Math.max(2, typed.length / 3) ? `Did you mean ${best.name}? ` : "";
}
