const isWildcard = (level: string): boolean => level === "+" || level === "#";

export const wildcardCount = (filter: string): number => filter.split("/").filter(isWildcard).length;

export function isFilter(filter: string): boolean {
  const levels = filter.split("/");
  const fits = (level: string, at: number): boolean =>
    !/[+#\0]/.test(level) || level === "+" || (level === "#" && at === levels.length - 1);
  return filter !== "" && levels.every(fits);
}

/** A shared subscription's messages carry their own topic, without `$share/group/`. */
const levelsOf = (filter: string): string[] => filter.replace(/^\$share\/[^/]+\//, "").split("/");

/** What each wildcard of `filter` stands for in `topic`, if it matches. */
export function matchTopic(filter: string, topic: string): string[] | undefined {
  const [wanted, levels] = [levelsOf(filter), topic.split("/")];
  if (topic.startsWith("$") && isWildcard(wanted[0] ?? "")) return undefined;
  const found: string[] = [];
  for (const [at, want] of wanted.entries()) {
    const level = levels[at];
    if (want === "#") return [...found, levels.slice(at).join("/")];
    if (level === undefined || (want !== "+" && want !== level)) return undefined;
    if (want === "+") found.push(level);
  }
  return levels.length === wanted.length ? found : undefined;
}

/** Whether some topic matches both. */
export function filtersOverlap(first: string, second: string): boolean {
  const [a, b] = [levelsOf(first), levelsOf(second)];
  for (let at = 0; at < Math.max(a.length, b.length); at++) {
    const pair = [a[at], b[at]];
    if (at === 0 && pair.some((level) => level?.startsWith("$")) && a[0] !== b[0]) return false;
    if (pair.includes("#")) return true;
    if (pair.includes(undefined) || (a[at] !== b[at] && !pair.includes("+"))) return false;
  }
  return true;
}
