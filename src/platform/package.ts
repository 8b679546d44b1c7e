import { createRequire } from "node:module";

// Tests load this file from the source tree, which is one folder less deep than the compiled one.
const root = new URL(import.meta.url.endsWith(".ts") ? "../../" : "../../../", import.meta.url);

export const { version, description }: { version: string; description: string } = createRequire(root)("./package.json");

/** What the build made of a path in the source tree. Browsers and child processes cannot run the source. */
export const built = (path: string): URL => new URL(`dist/${path}`, root);
