// Packs laid-out files as an .rpm, which runs the same maintainer scripts as the .deb.
import fs from "node:fs";
import path from "node:path";
import { scriptOf, settingsOf } from "./contents.mjs";
import { run } from "./target.mjs";

/** Each section, the Debian script that it runs and with what, and when. rpm's $1 counts the versions that will be there. */
const scriptlets = [
  // rpm runs the old version's scripts last, so it is the new one that stops the services.
  ["pre", "prerm", "upgrade", '[ "$1" -gt 1 ]'],
  // Not %post, when the old version's files are still there.
  ["posttrans", "postinst", "configure", "true"],
  ["preun", "prerm", "remove", '[ "$1" = 0 ]'],
  ["postun", "postrm", "purge", '[ "$1" = 0 ]'],
];

const literal = (text) => text.replaceAll("%", "%%");

function scriptlet([section, script, action, condition], roles) {
  const helpers = fs.readFileSync("packaging/rpm/helpers.sh", "utf8");
  // The name of a function cannot have a hyphen.
  const body = scriptOf(script, roles).replaceAll("deb-systemd-", "deb_systemd_");
  return `%${section}\n${literal([`${condition} || exit 0`, `set -- ${action}`, helpers, body].join("\n"))}`;
}

/** Folders such as /usr/bin are the system's. */
function listing(root, settings) {
  return fs.readdirSync(root, { recursive: true }).flatMap((file) => {
    const quoted = `"/${literal(file)}"`;
    if (fs.statSync(path.join(root, file)).isDirectory()) return file.includes("hubward") ? `%dir ${quoted}` : [];
    return settings.includes(file) ? `%config(noreplace) ${quoted}` : quoted;
  });
}

export function packRpm(
  { name, other, roles, version, revision, target, manifest, summary, description },
  { work, root, out },
) {
  const spec = [
    `Name: ${name}`,
    `Version: ${version}`,
    `Release: ${revision}`,
    `Summary: ${summary}`,
    `License: ${manifest.license}`,
    "Requires: systemd >= 251",
    `Conflicts: ${other}`,
    // rpm finds the libraries that Node and the addons link to. Ours are not for others, and libraries' scripts never run.
    "AutoProv: no",
    // A package with settings requires this of itself, and AutoProv would have provided it.
    `Provides: config(${name}) = ${version}-${revision}`,
    "%global __requires_exclude ^libduckdb",
    "%global __script_requires %{nil}",
    "%global __os_install_post %{nil}",
    "%global _build_id_links none",
    "%global _binary_payload w9.zstdio",
    "%description",
    ...description.map(literal),
    "%install",
    `cp -al "${literal(root)}/." "%{buildroot}"`,
    ...scriptlets.map((entry) => scriptlet(entry, roles)),
    "%files",
    "%defattr(-,root,root,-)",
    ...listing(root, settingsOf(roles)),
  ];
  const file = `${name}-${version}-${revision}.${target.rpm}.rpm`;
  const macros = { _topdir: path.join(work, "rpm"), _rpmdir: out, _rpmfilename: file, _dbpath: path.join(work, "db") };
  const defines = Object.entries(macros).flatMap(([macro, value]) => ["--define", `${macro} ${literal(value)}`]);
  fs.writeFileSync(path.join(work, "spec"), `${spec.join("\n")}\n`);
  run("rpmbuild", ["-bb", "--quiet", "--target", `${target.rpm}-linux`, ...defines, path.join(work, "spec")], {
    from: "rpm",
  });
  return path.join(out, file);
}
