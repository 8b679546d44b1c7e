// A module hook, so that a plugin can import "hubward" where no node_modules above it has that package.
import type { ResolveHook } from "node:module";

const entry = new URL("../../../api/index.js", import.meta.url).href;

export const resolve: ResolveHook = (specifier, context, next) =>
  next(specifier === "hubward" ? entry : specifier, context);
