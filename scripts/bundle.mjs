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

// What browsers load, by the name that src/platform/web/assets.ts serves it under.
const scripts = { "console.js": "hub/console/browser/main.ts", "page.js": "src/platform/web/browser/main.ts" };
const joined = {
  "console.css": ["node_modules/uplot/dist/uPlot.min.css", "src/platform/web/page.css", "hub/console/console.css"],
  "page.css": ["src/platform/web/page.css"],
  "icon.svg": ["src/platform/web/icon.svg"],
};
for (const [name, input] of Object.entries(scripts)) {
  await build({ input, platform: "browser", output: { file: `dist/web/${name}`, minify: true } });
}
for (const [name, parts] of Object.entries(joined)) {
  writeFileSync(`dist/web/${name}`, parts.map((part) => readFileSync(part, "utf8")).join("\n"));
}

const notices = [...inlined, "uplot"].map(
  (name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`,
);
writeFileSync("dist/THIRD-PARTY-LICENSES", notices.join("\n\n"));
