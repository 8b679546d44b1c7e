import type { StepState } from "../../step.js";

export const seriesPrefix = "series ";

/**
 * The keys in `state` of the series that this run has not met, beyond the `most` newest. So a `by` whose values never
 * repeat cannot make the state grow for ever. `timeOf` gives nothing for a series that does not count.
 */
export function surplusSeries<Stored>(
  state: StepState,
  isMet: (key: string) => boolean,
  most: number,
  timeOf: (stored: Stored) => number | undefined,
): string[] {
  const idle = state.keys().filter((key) => key.startsWith(seriesPrefix) && !isMet(key));
  if (idle.length <= most) return [];
  return idle
    .map((key) => ({ key, time: timeOf(state.get(key) as Stored) }))
    .filter((series): series is { key: string; time: number } => series.time !== undefined)
    .sort((a, b) => b.time - a.time)
    .slice(most)
    .map(({ key }) => key);
}
