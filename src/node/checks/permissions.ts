import fs from "node:fs";
import path from "node:path";
import { codeOf } from "../../../protocol/fault.js";
import type { Check } from "../../platform/service.js";
import { isAbsent } from "../../platform/system/disk.js";
import { userName } from "../../platform/system/user.js";
import { plural } from "../../platform/text/format.js";

const { R_OK, W_OK, X_OK } = fs.constants;
const subject = "permissions";
/** A hub has millions of files. What people put there by hand is near the top. */
const mostEntries = 20_000;
const mostNamed = 3;

const quoted = (file: string): string => (/^[\w/.-]+$/.test(file) ? file : `'${file.replaceAll("'", "'\\''")}'`);

function refusalOf(file: string, mode: number): string | undefined {
  try {
    fs.accessSync(file, mode);
    return undefined;
  } catch (error) {
    return isAbsent(error) ? undefined : codeOf(error);
  }
}

/** The paths that this user cannot use as the node must, shallowest first. */
function unusable(dir: string): string[] {
  const found: string[] = [];
  const folders = [dir];
  const within = (name: string, file: string): boolean => `${file}/`.startsWith(`${path.join(dir, name)}/`);
  let looked = 0;
  for (const folder of folders) {
    // The node deletes from its own folders. Others, such as one of certificates, it only reads.
    const writes = folder === dir || ["data", "state", "work", "tables"].some((name) => within(name, folder));
    if (refusalOf(folder, R_OK | X_OK | (writes ? W_OK : 0))) {
      if (path.basename(folder) !== "lost+found") found.push(folder);
    } else if (fs.existsSync(folder)) {
      for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
        const file = path.join(folder, entry.name);
        if (++looked > mostEntries) return found;
        if (entry.isDirectory()) folders.push(file);
        else if (refusalOf(file, within("state", file) ? R_OK | W_OK : R_OK)) found.push(file);
      }
    }
  }
  return found;
}

function exposed(dir: string): Check[] {
  const limits = [
    { name: ".", bits: 0o002, risk: "Anyone can replace the files in", change: "o-w" },
    { name: "hubward.yaml", bits: 0o002, risk: "Anyone can change", change: "o-w" },
    { name: "pipelines", bits: 0o002, risk: "Anyone can run programs as this node, by writing to", change: "o-w" },
    { name: "secrets.yaml", bits: 0o077, risk: "Others can read", change: "600" },
    { name: "state", bits: 0o077, risk: "Others can reach the state and the admin socket in", change: "700" },
  ];
  return limits.flatMap(({ name, bits, risk, change }) => {
    const file = path.join(dir, name);
    if (!fs.existsSync(file) || (fs.statSync(file).mode & bits) === 0) return [];
    return { subject, ok: false, message: `${risk} ${file}.`, remedy: `Run: sudo chmod ${change} ${quoted(file)}` };
  });
}

export function checkPermissions(dir: string): Check[] {
  if (refusalOf(dir, W_OK) === "EROFS") {
    const remedy = "Look in `dmesg` for disk errors, check the filesystem, and mount it for writing.";
    return [{ subject, ok: false, message: `${dir} is on a read-only filesystem.`, remedy }];
  }
  const user = userName();
  const checks = exposed(dir);
  const paths = unusable(dir);
  if (paths.length > 0) {
    const more = paths.length > mostNamed ? ` and ${plural(paths.length - mostNamed, "other path")}` : "";
    const message = `User ${user} cannot use ${paths.slice(0, mostNamed).join(", ")}${more}.`;
    const remedy = `Run: sudo chown -R ${user} ${quoted(dir)} && sudo chmod -R u+rwX ${quoted(dir)}`;
    checks.push({ subject, ok: false, message, remedy });
  }
  return checks.length > 0 ? checks : [{ subject, ok: true, message: `User ${user} can use ${dir}.` }];
}
