// Builds a package from the built checkout, with no network, and prints its path.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import { layOut } from "./contents.mjs";
import { packDeb } from "./deb.mjs";
import { packRpm } from "./rpm.mjs";
import { targetOf } from "./target.mjs";

const usage = `Usage: npm run package -- [--spoke] [--format deb|rpm] [--arch amd64|arm64|armhf] [--node DIR]
                          [--version X.Y.Z] [--revision N] [--out DIR]`;
const options = {
  spoke: { type: "boolean" },
  format: { type: "string", default: "deb" },
  arch: { type: "string" },
  node: { type: "string" },
  version: { type: "string" },
  revision: { type: "string", default: "1" },
  out: { type: "string", default: "." },
};
const formats = new Map([
  ["deb", packDeb],
  ["rpm", packRpm],
]);

/** What every format says of a package. */
function describe({ spoke, arch, node, version, revision }) {
  const manifest = JSON.parse(fs.readFileSync("package.json", "utf8"));
  manifest.version = version ?? manifest.version;
  if (!/^\d+\.\d+\.\d+(-[a-z\d.]+)?$/i.test(manifest.version)) throw new Error("--version must be like 1.2.3.");
  if (!/^\d[a-z\d.+~]*$/i.test(revision)) throw new Error("--revision must start with a digit, such as 2.");
  const target = targetOf(arch, node);
  const hasEngine =
    target.cpu === process.arch && fs.existsSync(`node_modules/@duckdb/node-bindings-linux-${target.cpu}`);
  if (!spoke && !hasEngine) console.error(`DuckDB is not installed for ${target.name}, so this package has no hub.`);
  const roles = spoke || !hasEngine ? ["spoke"] : ["spoke", "hub"];
  const [name, other] = roles.includes("hub") ? ["hubward", "hubward-spoke"] : ["hubward-spoke", "hubward"];
  return {
    ...{ name, other, roles, manifest, target, revision },
    // To dpkg and rpm, it is a tilde that puts 1.0.0-rc.1 before 1.0.0.
    version: manifest.version.replace("-", "~"),
    summary: `store-and-forward data collection (${roles.join(" and ")})`,
    description: [manifest.description, `It runs on Node ${target.node.version}.`],
  };
}

function build(work, flags) {
  const pack = formats.get(flags.format);
  if (!pack) throw new Error("--format must be deb or rpm.");
  const about = describe(flags);
  const root = path.join(work, "root");
  layOut(root, about);
  const files = fs.readdirSync(root, { recursive: true }).filter((file) => fs.statSync(path.join(root, file)).isFile());
  fs.mkdirSync(flags.out, { recursive: true });
  return pack(about, { work, root, files: files.sort(), out: path.resolve(flags.out) });
}

const work = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-package-"));
try {
  console.log(build(work, parseArgs({ options }).values));
} catch (error) {
  console.error(`error: ${error.message}${error.code?.startsWith("ERR_PARSE_ARGS") ? `\n${usage}` : ""}`);
  process.exitCode = 1;
} finally {
  fs.rmSync(work, { recursive: true, force: true });
}
