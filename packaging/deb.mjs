// Builds a .deb for this machine's architecture from the built checkout, with no network, and prints its path.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import { layOut, settingsOf, unitsOf } from "./contents.mjs";

const usage = "Usage: npm run package -- [--spoke] [--revision N] [--out DIR]";

function run(command, args, cwd) {
  try {
    return execFileSync(command, args, { cwd, encoding: "utf8", stdio: "pipe" }).trim();
  } catch (error) {
    if (error.code !== "ENOENT") throw error;
    throw new Error(`${command} is missing. Build on Debian or Ubuntu, after \`apt install dpkg-dev\`.`);
  }
}

/** The system libraries that Node and the native modules link to, at the versions that they need. */
function linkedLibraries(work, root, files) {
  const binaries = files.filter((file) => /(\/node|\.node|\.so)$/.test(file)).map((file) => path.join(root, file));
  const folders = binaries.map((file) => `-l${path.dirname(file)}`);
  // dpkg-shlibdeps insists on being in a source package.
  fs.writeFileSync(path.join(work, "debian/control"), "Source: hubward\n");
  return run("dpkg-shlibdeps", ["-O", "--ignore-missing-info", ...folders, ...binaries], work).replace(/^.*?=/, "");
}

function build(work, { spoke, revision, out }) {
  if (!/^\d[\w.+~]*$/.test(revision)) throw new Error(`--revision must start with a digit, such as 2.\n${usage}`);
  const manifest = JSON.parse(fs.readFileSync("package.json", "utf8"));
  const architecture = run("dpkg", ["--print-architecture"]);
  const hasEngine = fs.existsSync(`node_modules/@duckdb/node-bindings-linux-${process.arch}`);
  if (!spoke && !hasEngine) console.error(`DuckDB is not installed for ${architecture}, so this package has no hub.`);
  const roles = spoke || !hasEngine ? ["spoke"] : ["spoke", "hub"];
  const [name, other] = roles.includes("hub") ? ["hubward", "hubward-spoke"] : ["hubward-spoke", "hubward"];
  // To dpkg, it is a tilde that puts 1.0.0-rc.1 before 1.0.0.
  const version = `${manifest.version.replace("-", "~")}-${revision}`;

  const root = path.join(work, "debian", name);
  layOut(root, name, roles);
  const files = fs.readdirSync(root, { recursive: true }).filter((file) => fs.statSync(path.join(root, file)).isFile());
  const kibibytes = files.reduce((sum, file) => sum + Math.ceil(fs.statSync(path.join(root, file)).size / 1024), 0);

  fs.mkdirSync(path.join(root, "DEBIAN"));
  fs.chmodSync(path.join(root, "DEBIAN"), 0o755);
  const control = (file, lines, mode = 0o644) => {
    fs.writeFileSync(path.join(root, "DEBIAN", file), `${lines.join("\n").trimEnd()}\n`);
    fs.chmodSync(path.join(root, "DEBIAN", file), mode);
  };
  control("control", [
    `Package: ${name}`,
    `Version: ${version}`,
    `Architecture: ${architecture}`,
    `Maintainer: ${process.env.DEBEMAIL ?? "Hubward"}`,
    `Installed-Size: ${kibibytes}`,
    // 251 is the first to load a folder of credentials.
    `Depends: ${linkedLibraries(work, root, files)}, systemd (>= 251)`,
    "Suggests: udev",
    `Conflicts: ${other}`,
    `Replaces: ${other}`,
    "Section: net",
    "Priority: optional",
    `Description: store-and-forward data collection (${roles.join(" and ")})`,
    ` ${manifest.description}`,
    ` It brings its own Node ${process.versions.node}.`,
  ]);
  const settings = settingsOf(roles);
  control(
    "conffiles",
    settings.map((file) => `/${file}`),
  );
  const md5 = (file) =>
    createHash("md5")
      .update(fs.readFileSync(path.join(root, file)))
      .digest("hex");
  control(
    "md5sums",
    files.filter((file) => !settings.includes(file)).map((file) => `${md5(file)}  ${file}`),
  );
  for (const script of fs.readdirSync("packaging/debian")) {
    const text = fs.readFileSync(`packaging/debian/${script}`, "utf8");
    control(
      script,
      [text.replaceAll("@ROLES@", roles.join(" ")).replaceAll("@UNITS@", unitsOf(roles).join(" "))],
      0o755,
    );
  }

  fs.mkdirSync(out, { recursive: true });
  const deb = path.resolve(out, `${name}_${version}_${architecture}.deb`);
  run("dpkg-deb", ["--root-owner-group", "-Zzstd", "-z9", "--build", root, deb]);
  return deb;
}

const work = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-package-"));
try {
  const options = {
    spoke: { type: "boolean" },
    revision: { type: "string", default: "1" },
    out: { type: "string", default: "." },
  };
  console.log(build(work, parseArgs({ options }).values));
} catch (error) {
  console.error(`error: ${error.message}${error.code?.startsWith("ERR_PARSE_ARGS") ? `\n${usage}` : ""}`);
  process.exitCode = 1;
} finally {
  fs.rmSync(work, { recursive: true, force: true });
}
