import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { mainScript } from "../harness/processes.js";

const home = "usr/lib/hubward";
const hubward = (...args: string[]): unknown => execFileSync(process.execPath, [mainScript, ...args]);

/** As a bad migration might, but for certain. Then it hangs. */
const ruinState = `import fs from "node:fs";
fs.writeFileSync("state/hubward.db", "ruined");
fs.rmSync("buffer", { recursive: true, force: true });
setInterval(() => {}, 1000);
`;

/** Two later releases of a spoke's package, one good and one broken, signed with a new key. Gives the files by name. */
export function makeReleases(work: string, spokeDeb: string): Record<string, string> {
  const tree = path.join(work, "release");
  const files: Record<string, string> = { "release.key": path.join(work, "release.key") };
  hubward("release", "keygen", `${files["release.key"]}`);
  execFileSync("dpkg-deb", ["--raw-extract", spokeDeb, tree]);
  const edit = (file: string, change: (text: string) => string): void =>
    fs.writeFileSync(path.join(tree, file), change(fs.readFileSync(path.join(tree, file), "utf8")));

  function release(name: string, version: string, changes: Record<string, string> = {}): void {
    const manifest = { ...JSON.parse(fs.readFileSync(path.join(tree, home, "package.json"), "utf8")), version };
    for (const [file, text] of Object.entries({ "package.json": JSON.stringify(manifest), ...changes })) {
      fs.writeFileSync(path.join(tree, home, file), text);
      const end = `  ${home}/${file}\n`;
      const others = (all: string): string[] => all.split(/(?<=\n)/).filter((line) => !line.endsWith(end));
      edit("DEBIAN/md5sums", (all) => [...others(all), createHash("md5").update(text).digest("hex"), end].join(""));
    }
    edit("DEBIAN/control", (text) => text.replace(/^Version: .*/m, `Version: ${version}-1`));
    const deb = path.join(work, `${name}.deb`);
    execFileSync("dpkg-deb", ["--root-owner-group", "-Zzstd", "-z1", "--build", tree, deb]);
    hubward("release", "sign", deb, "--key", `${files["release.key"]}`);
    Object.assign(files, { [`${name}.deb`]: deb, [`${name}.deb.sig`]: `${deb}.sig` });
  }
  release("good", "9.0.2");
  release("broken", "9.0.1", { "dist/src/main.js": ruinState, "only-in-broken": "" });
  return files;
}
