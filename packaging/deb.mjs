// Packs laid-out files as a .deb.
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { scriptOf, settingsOf } from "./contents.mjs";
import { run } from "./target.mjs";

const partOfLibc = /^(ld-linux.*|lib(c|m|dl|pthread|rt|util|resolv))\.so/;
/** The GCC that brought each GLIBCXX_3.4.N. Any system with our systemd has those before. */
const gccOf = (n) => ({ 31: "13", 32: "13", 33: "14", 34: "15" })[n];

/**
 * The packages of the libraries that Node and the addons link to. dpkg-shlibdeps would need those installed here, for
 * the target's architecture, so this goes by Debian's rule that libfoo.so.1 is in libfoo1.
 */
function linkedLibraries(root, files) {
  const binaries = files.filter((file) => /^usr\/lib\/.*(\/node|\.node|\.so)$/.test(file));
  const env = { ...process.env, LC_ALL: "C" };
  const said = run("readelf", ["--dynamic", "--version-info", "--wide", ...binaries], {
    from: "binutils",
    cwd: root,
    env,
  });
  const all = (pattern) => [...said.matchAll(pattern)].map(([, found]) => found);
  const newest = (pattern) => Math.max(0, ...all(pattern).map(Number));
  const least = {
    libc6: `2.${newest(/Name: GLIBC_2\.(\d+)/g)}`,
    "libstdc++6": gccOf(newest(/Name: GLIBCXX_3\.4\.(\d+)/g)),
  };
  const names = all(/\(NEEDED\).*\[(.+)\]/g)
    .filter((library) => !binaries.some((file) => path.basename(file) === library))
    .map((library) => (partOfLibc.test(library) ? "libc6" : library.replace(".so.", "").replaceAll("_", "-")));
  return [...new Set(names)].sort().map((name) => (least[name] ? `${name} (>= ${least[name]})` : name));
}

export function packDeb({ name, other, roles, version, revision, target, summary, description }, { root, files, out }) {
  const kibibytes = files.reduce((sum, file) => sum + Math.ceil(fs.statSync(path.join(root, file)).size / 1024), 0);

  fs.mkdirSync(path.join(root, "DEBIAN"));
  fs.chmodSync(path.join(root, "DEBIAN"), 0o755);
  const control = (file, lines, mode = 0o644) => {
    fs.writeFileSync(path.join(root, "DEBIAN", file), `${lines.join("\n").trimEnd()}\n`);
    fs.chmodSync(path.join(root, "DEBIAN", file), mode);
  };
  control("control", [
    `Package: ${name}`,
    `Version: ${version}-${revision}`,
    `Architecture: ${target.name}`,
    `Maintainer: ${process.env.DEBEMAIL ?? "Hubward"}`,
    `Installed-Size: ${kibibytes}`,
    // 251 is the first to load a folder of credentials.
    `Depends: ${linkedLibraries(root, files).join(", ")}, systemd (>= 251)`,
    "Suggests: udev",
    `Conflicts: ${other}`,
    `Replaces: ${other}`,
    "Section: net",
    "Priority: optional",
    `Description: ${summary}`,
    ...description.map((line) => ` ${line}`),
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
  for (const script of fs.readdirSync("packaging/debian")) control(script, [scriptOf(script, roles)], 0o755);

  const deb = path.join(out, `${name}_${version}-${revision}_${target.name}.deb`);
  run("dpkg-deb", ["--root-owner-group", "-Zzstd", "-z9", "--build", root, deb], { from: "dpkg" });
  return deb;
}
