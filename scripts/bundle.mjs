// Replaces dist/src/main.js with a bundle. Loading the command as some 600 files doubles its start-up time, and
// costs a spoke memory that it does not have. Child processes, which are found by path, still run the plain files.
import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { build } from "rolldown";

const inlined = ["@hono/node-server", "commander", "hono", "kysely", "yaml", "zod"];
const folder = path.resolve("dist/src");

const keepOwnLocation = {
  name: "keep-own-location",
  transform(code, id) {
    const original = `new URL(${JSON.stringify(path.relative(folder, id))}, import.meta.url)`;
    if (/import\.meta\.(?!url)/.test(code) && !id.includes("node_modules"))
      this.error("Only import.meta.url survives bundling.");
    return code.replaceAll("import.meta.url", `${original}.href`);
  },
};

await build({
  input: "dist/src/main.js",
  platform: "node",
  external: (id) => /^[@a-z]/.test(id) && !inlined.some((name) => id === name || id.startsWith(`${name}/`)),
  plugins: [keepOwnLocation],
  output: {
    dir: folder,
    chunkFileNames: "main.[name].[hash].js",
    strictExecutionOrder: true,
    // Names stay, so that a stack trace can be read.
    minify: { mangle: false },
    comments: false,
  },
});

const notices = inlined.map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`);
writeFileSync("dist/THIRD-PARTY-LICENSES", notices.join("\n\n"));
