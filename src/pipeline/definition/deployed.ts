import type { Plan } from "./plan.js";
import type { PlacedReach } from "./reach.js";
import type { Surroundings } from "./references.js";
import type { SourceText } from "./source-text.js";

/** Pipelines that come from elsewhere than the folder, and so are trusted less. */
export interface DeployedPipelines extends Pick<Surroundings, "permit"> {
  /** Each one's text, by name. A file of the same name takes its place. */
  texts: Map<string, string>;
  /** Reports what a deployed pipeline may not do. */
  vet(plan: Plan, parts: PlacedReach[], source: SourceText): void;
}
