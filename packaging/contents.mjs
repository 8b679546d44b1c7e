// Lays out the files of a package: the program, the Node that runs this script, and what systemd needs.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

const home = "usr/lib/hubward";
const neverLoaded = /\.(map|[cm]?ts)$/;
// What compiling SQLite leaves behind. Its one result is added by name.
const sqliteSources = /^node_modules\/better-sqlite3\/(build|deps|src)$/;
const sqliteAddon = "node_modules/better-sqlite3/build/Release/better_sqlite3.node";

export const unitsOf = (roles) => [...roles.map((role) => `hubward-${role}.service`), "hubward-join.service"];
export const settingsOf = (roles) => roles.map((role) => `etc/hubward/${role}.env`);

/** The installed libraries that the program runs on. Their native parts are already built for this very Node. */
function libraries(roles) {
  const { packages } = JSON.parse(fs.readFileSync("package-lock.json", "utf8"));
  const unwanted = roles.includes("hub") ? /\/@types\// : /\/@(types|duckdb)\//;
  return Object.entries(packages)
    .filter(([folder, { dev }]) => folder !== "" && !dev && !unwanted.test(folder) && fs.existsSync(folder))
    .map(([folder]) => folder);
}

function nodeLicence() {
  const prefix = path.dirname(path.dirname(process.execPath));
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

export function layOut(root, name, roles) {
  const copy = (from, to, filter) =>
    fs.cpSync(from, path.join(root, to), { recursive: true, dereference: true, filter });
  const write = (to, text) => {
    fs.mkdirSync(path.dirname(path.join(root, to)), { recursive: true });
    fs.writeFileSync(path.join(root, to), text);
  };

  copy(process.execPath, `${home}/node`);
  copy("dist", `${home}/dist`);
  copy("package.json", `${home}/package.json`);
  for (const folder of libraries(roles)) {
    const isWanted = (file) =>
      !neverLoaded.test(file) && !sqliteSources.test(file) && file !== `${folder}/node_modules`;
    copy(folder, `${home}/${folder}`, isWanted);
  }
  copy(sqliteAddon, `${home}/${sqliteAddon}`);
  copy("packaging/hubward", "usr/bin/hubward");

  for (const unit of [...unitsOf(roles), "media-hubward.mount"])
    copy(`systemd/${unit}`, `usr/lib/systemd/system/${unit}`);
  for (const role of roles) {
    copy(`systemd/hubward-${role}.sysusers`, `usr/lib/sysusers.d/hubward-${role}.conf`);
    copy(`systemd/hubward-${role}.tmpfiles`, `usr/lib/tmpfiles.d/hubward-${role}.conf`);
    copy(`systemd/${role}.env`, `etc/hubward/${role}.env`);
  }
  copy("systemd/90-hubward-drive.rules", "usr/lib/udev/rules.d/90-hubward-drive.rules");
  copy("systemd/join-from-boot", `${home}/join-from-boot`);

  const completions = {
    bash: "usr/share/bash-completion/completions/hubward",
    zsh: "usr/share/zsh/vendor-completions/_hubward",
    fish: "usr/share/fish/vendor_completions.d/hubward.fish",
  };
  for (const [shell, file] of Object.entries(completions)) {
    write(file, execFileSync(process.execPath, [path.join(root, home, "dist/src/main.js"), "completion", shell]));
  }

  copy("docs", "usr/share/doc/hubward");
  copy("LICENSE", `usr/share/doc/${name}/copyright`);
  copy(nodeLicence(), `usr/share/doc/${name}/LICENSE.node`);

  setModes(root);
  // A proxy's address may have a password in it.
  for (const file of settingsOf(roles)) fs.chmodSync(path.join(root, file), 0o600);
}
