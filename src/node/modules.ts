import { z } from "zod";
import type { Module, Node, Part, Role } from "../platform/module.js";
import type { Service } from "../platform/service.js";
import { type NodeSettings, nodeSettings } from "../platform/settings/node.js";

export function settingsSchema(role: Role): z.ZodType<NodeSettings> {
  const shape: Record<string, z.core.$ZodType> = {};
  const owners = new Map<string, string>();
  for (const { name, settings } of [{ name: "node", settings: nodeSettings(role.name) }, role, ...role.modules]) {
    for (const [key, schema] of Object.entries(settings ?? {})) {
      if (owners.has(key)) throw new Error(`Both ${owners.get(key)} and ${name} declare the setting ${key}.`);
      owners.set(key, name);
      shape[key] = schema;
    }
  }
  return z.strictObject(shape) as unknown as z.ZodType<NodeSettings>;
}

/** The modules as listed, except that each comes after those that provide what it needs. */
export function inOpeningOrder<N extends Node>(modules: Module<N>[]): Module<N>[] {
  const ordered = new Set<Module<N>>();
  function add(module: Module<N>, neededBy: Module<N>[]): void {
    if (neededBy.includes(module)) throw new Error(`${neededBy.map(({ name }) => name).join(", ")} need each other.`);
    for (const part of Object.values(module.needs ?? {})) {
      const [provider, ...others] = modules.filter(({ provides }) => Object.values(provides ?? {}).includes(part));
      if (!provider || others.length > 0)
        throw new Error(`${module.name} needs ${part.name}, from exactly one module.`);
      add(provider, [...neededBy, module]);
    }
    ordered.add(module);
  }
  for (const module of modules) add(module, []);
  return [...ordered];
}

/** Yields each service as it opens, so that the caller can close them if a later one fails. */
export async function* openModules<N extends Node>(
  modules: Module<N>[],
  node: N,
  settings: NodeSettings,
): AsyncGenerator<Service> {
  const provided = new Map<Part<unknown>, unknown>();
  for (const module of inOpeningOrder(modules)) {
    const given = Object.entries(module.needs ?? {}).map(([name, part]) => [name, provided.get(part)]);
    const service = await module.open(node, settings, Object.fromEntries(given));
    for (const [name, part] of Object.entries(module.provides ?? {})) provided.set(part, service.provided?.[name]);
    yield service;
  }
}
