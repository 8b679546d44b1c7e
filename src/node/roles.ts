import path from "node:path";
import type { Role } from "../platform/module.js";
import type { RoleName } from "../platform/settings/file.js";

export type RoleLoaders = Record<RoleName, () => Promise<Role>>;

let loaders: RoleLoaders;

/** `program.ts` says how to load each role, so that nothing else in `src/` imports one, and neither imports the other. */
export function useRoles(roles: RoleLoaders): void {
  loaders = roles;
}

export function loadRole(name: RoleName): Promise<Role> {
  return loaders[name]();
}

/** A relaying hub delivers as a spoke does, through a spoke of its own that lives here. */
export const upstreamFolder = (hubDir: string): string => path.join(hubDir, "upstream");
