// Lays out the files of a package: the program, the target's Node, and what systemd needs. Every format has these.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { sqliteAddon, sqliteFor } from "./sqlite.mjs";
import { runsOn } from "./target.mjs";

const home = "usr/lib/hubward";
const neverLoaded = /\.(map|[cm]?ts|bare)$/;
// What compiling SQLite leaves behind. Its one result is added by name.
const sqliteSources = /^node_modules\/better-sqlite3\/(build|deps|src)$/;
// Libraries bring addons for many systems. Those for musl and Android would pass for ours by their processor.
const isForeignAddon = (target, file) =>
  file.endsWith(".node") && fs.statSync(file).isFile() && (/musl|android/.test(file) || !runsOn(target, file));

export const unitsOf = (roles) =>
  [...roles, "join", "upgrade"].map((name) => `hubward-${name}.service`).concat("hubward-upgrade.path");
export const settingsOf = (roles) => roles.map((role) => `etc/hubward/${role}.env`);

/** The installed libraries that the program runs on. */
function libraries(roles) {
  const { packages } = JSON.parse(fs.readFileSync("package-lock.json", "utf8"));
  const unwanted = roles.includes("hub") ? /\/@types\// : /\/@(types|duckdb)\//;
  return Object.entries(packages)
    .filter(([folder, { dev }]) => folder !== "" && !dev && !unwanted.test(folder) && fs.existsSync(folder))
    .map(([folder]) => folder);
}

function nodeLicence({ prefix }) {
  const places = ["LICENSE", "share/doc/nodejs/LICENSE", "share/doc/nodejs/copyright"];
  const found = places.map((name) => path.join(prefix, name)).find(fs.existsSync);
  if (found) return found;
  throw new Error(`Node's licence must ship with it, and is not in ${prefix}. Build with a Node from nodejs.org.`);
}

/** Modes do not depend on the builder's umask. */
function setModes(target) {
  const stat = fs.statSync(target);
  fs.chmodSync(target, stat.isDirectory() || stat.mode & 0o100 ? 0o755 : 0o644);
  if (stat.isDirectory()) for (const name of fs.readdirSync(target)) setModes(path.join(target, name));
}

/** One of Debian's maintainer scripts, which the other formats run too. */
export const scriptOf = (script, roles) =>
  fs
    .readFileSync(`packaging/debian/${script}`, "utf8")
    .replaceAll("@ROLES@", roles.join(" "))
    .replaceAll("@UNITS@", unitsOf(roles).join(" "));

export function layOut(root, { name, roles, manifest, target }) {
  const copy = (from, to, filter) =>
    fs.cpSync(from, path.join(root, to), { recursive: true, dereference: true, filter });
  const write = (to, text) => {
    fs.mkdirSync(path.dirname(path.join(root, to)), { recursive: true });
    fs.writeFileSync(path.join(root, to), text);
  };

  copy(target.node.program, `${home}/node`);
  copy("dist", `${home}/dist`);
  write(`${home}/package.json`, `${JSON.stringify(manifest, null, 2)}\n`);
  for (const folder of libraries(roles)) {
    const isWanted = (file) =>
      !neverLoaded.test(file) &&
      !sqliteSources.test(file) &&
      file !== `${folder}/node_modules` &&
      !isForeignAddon(target, file);
    copy(folder, `${home}/${folder}`, isWanted);
  }
  copy(sqliteFor(target), `${home}/${sqliteAddon}`);
  copy("packaging/hubward", "usr/bin/hubward");

  for (const unit of [...unitsOf(roles), "media-hubward.mount"])
    copy(`systemd/${unit}`, `usr/lib/systemd/system/${unit}`);
  for (const role of roles) {
    copy(`systemd/hubward-${role}.sysusers`, `usr/lib/sysusers.d/hubward-${role}.conf`);
    copy(`systemd/hubward-${role}.tmpfiles`, `usr/lib/tmpfiles.d/hubward-${role}.conf`);
    copy(`systemd/${role}.env`, `etc/hubward/${role}.env`);
    // As it was shipped, for the package that undoes an upgrade.
    copy(`systemd/${role}.env`, `${home}/${role}.env`);
  }
  copy("systemd/90-hubward-drive.rules", "usr/lib/udev/rules.d/90-hubward-drive.rules");
  copy("systemd/join-from-boot", `${home}/join-from-boot`);

  const completions = {
    bash: "usr/share/bash-completion/completions/hubward",
    zsh: "usr/share/zsh/vendor-completions/_hubward",
    fish: "usr/share/fish/vendor_completions.d/hubward.fish",
  };
  for (const [shell, file] of Object.entries(completions)) {
    write(file, execFileSync(process.execPath, ["dist/src/main.js", "completion", shell]));
  }

  copy("docs", "usr/share/doc/hubward");
  copy("LICENSE", `usr/share/doc/${name}/copyright`);
  copy(nodeLicence(target.node), `usr/share/doc/${name}/LICENSE.node`);

  setModes(root);
  // A proxy's address may have a password in it.
  for (const file of settingsOf(roles)) fs.chmodSync(path.join(root, file), 0o600);
}
