// Replaces dist/src/main.js with a bundle. Loading the command as some 600 files doubles its start-up time, and
// costs a spoke memory that it does not have. Child processes and the public API run the plain files, since steps
// and plugins are found by path; only their big libraries are bundled.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { build } from "rolldown";

/** Each is a hundred files or more. */
const big = ["apache-arrow", "kysely", "yaml", "zod"];
const inlined = [...big, "@hono/node-server", "commander", "hono"];
const folder = path.resolve("dist/src");
/** Names stay, so that a stack trace can be read. */
const readable = { minify: { mangle: false }, comments: false };

const bundledPackages = new Set();
async function bundle(options) {
  for (const { moduleIds = [] } of (await build(options)).output) {
    for (const id of moduleIds) bundledPackages.add(/.*node_modules\/((@[^/]+\/)?[^/]+)/.exec(id)?.[1]);
  }
}

const keepOwnLocation = {
  name: "keep-own-location",
  transform(code, id) {
    const original = `new URL(${JSON.stringify(path.relative(folder, id))}, import.meta.url)`;
    if (/import\.meta\.(?!url)/.test(code) && !id.includes("node_modules"))
      this.error("Only import.meta.url survives bundling.");
    return code.replaceAll("import.meta.url", `${original}.href`);
  },
};

const plainFiles = ["hub", "protocol", "spoke", "src", "testbed"]
  .flatMap((area) => readdirSync(`dist/${area}`, { recursive: true }).map((name) => `dist/${area}/${name}`))
  .filter((file) => file.endsWith(".js") && file !== "dist/src/main.js");

await bundle({
  input: "dist/src/main.js",
  platform: "node",
  external: (id, importer) =>
    /^[@a-z]/.test(id) &&
    !importer?.includes("node_modules/apache-arrow/") &&
    !inlined.some((name) => id === name || id.startsWith(`${name}/`)),
  plugins: [keepOwnLocation],
  output: { dir: folder, chunkFileNames: "main.[name].[hash].js", strictExecutionOrder: true, ...readable },
});

// It must run by itself, while the rest of the package is being replaced.
await bundle({
  input: "dist/spoke/upgrade/installer/main.js",
  platform: "node",
  output: { file: "dist/installer.mjs", ...readable },
});

// All plain files share one copy of a library. api/ is left out: it gives a program tables of the installed Arrow.
await bundle({
  input: Object.fromEntries(big.map((name) => [name, `\0${name}`])),
  platform: "node",
  plugins: [
    {
      name: "whole-library",
      resolveId: (id) => (big.includes(id.slice(1)) ? id : null),
      async load(id) {
        const name = id.slice(1);
        // `export *` would find no names in a CommonJS library.
        return big.includes(name)
          ? `export { ${Object.keys(await import(name)).map((key) => `"${key}"`)} } from "${name}";`
          : null;
      },
    },
  ],
  output: { dir: "dist/libraries", ...readable },
});
const bigImport = new RegExp(`(^(?:import|export) .* from |\\bimport\\()"(${big.join("|")})"`, "gm");
for (const file of plainFiles) {
  const libraries = path.relative(path.dirname(file), "dist/libraries");
  writeFileSync(file, readFileSync(file, "utf8").replace(bigImport, `$1"${libraries}/$2.js"`));
}

// What browsers load, by the name that src/platform/web/assets.ts serves it under.
const inFolder = (name, ending) =>
  readdirSync(name, { recursive: true })
    .filter((file) => file.endsWith(ending))
    .map((file) => `${name}/${file}`)
    .sort();
const scripts = {
  "console.js": "hub/console/browser/main.ts",
  "page.js": "src/platform/web/browser/main.ts",
  // browser/NAME.page.ts becomes NAME.js, which only its own page loads.
  ...Object.fromEntries(
    inFolder("hub/console/browser", ".page.ts").map((file) => [`${path.basename(file, ".page.ts")}.js`, file]),
  ),
};
const joined = {
  "console.css": [
    "src/platform/web/page.css",
    ...new Set(["hub/console/console.css", ...inFolder("hub/console", ".css")]),
  ],
  "page.css": ["src/platform/web/page.css"],
  "icon.svg": ["src/platform/web/icon.svg"],
};
for (const [name, input] of Object.entries(scripts)) {
  await bundle({ input, platform: "browser", output: { file: `dist/web/${name}`, minify: true } });
}
for (const [name, parts] of Object.entries(joined)) {
  writeFileSync(`dist/web/${name}`, parts.map((part) => readFileSync(part, "utf8")).join("\n"));
}

const notices = [...bundledPackages].filter(Boolean).map((name) => {
  const files = readdirSync(`node_modules/${name}`).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  if (files.length === 0) throw new Error(`${name} is bundled, and has no licence file to ship with it.`);
  return [name, ...files.map((file) => readFileSync(`node_modules/${name}/${file}`, "utf8"))].join("\n\n");
});
writeFileSync("dist/THIRD-PARTY-LICENSES", notices.sort().join("\n\n"));
