import type { Dice } from "./dice.js";
import type { Stage } from "./platform/stage.js";

/** The world, as a machine or a link in it sees it. */
export interface Surroundings extends Stage {
  dice: Dice;
  /** Where drives are mounted. */
  media: string;
  isTraced: boolean;
  /** Set where the hub is a relay. */
  upstream?: object;
  note(text: string, kind?: string): void;
  fail(problem: string): void;
}
