import type { Secrets } from "../../src/config/secrets.js";
import type { SettingsOf } from "../../src/node/module.js";
import { type Migrated, openState, type State } from "../../src/state/state.js";

/** Where the hub keeps its state and its files. */
export const placeSettings = {};
export type Places = SettingsOf<typeof placeSettings>;

export function openHubState(dir: string, modules: Migrated[], _places: Places, _secrets: Secrets): Promise<State> {
  return openState(dir, modules);
}
