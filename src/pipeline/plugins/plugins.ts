// A node that has no plugins loads only this.
import { z } from "zod";
import { pluginNames } from "../../platform/settings/node.js";
import { loadSettings } from "../../platform/settings/settings.js";
import type { StepDefinition } from "../step.js";

/** Read apart from the other settings, which may name a plugin's format. */
export const pluginsNamedIn = (dir: string, env: NodeJS.ProcessEnv): string[] =>
  loadSettings(dir, z.object({ plugins: pluginNames }), env).plugins;

/** Registers the plugins' formats, and returns their steps. */
export async function usePlugins(
  dir: string,
  names: string[],
  roleSteps?: { name: string }[],
): Promise<StepDefinition[]> {
  return names.length === 0 ? [] : (await import("./load.js")).loadPlugins(dir, names, roleSteps);
}
