import { createRequire } from "node:module";

// Tests load this file from the source tree, which is one folder less deep than the compiled one.
const manifest = `../../${import.meta.url.endsWith(".ts") ? "" : "../"}package.json`;

export const { version, description }: { version: string; description: string } = createRequire(import.meta.url)(
  manifest,
);
