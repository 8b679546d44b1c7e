import fs from "node:fs";
import path from "node:path";
import type { Command } from "commander";
import { codeOf, Fault, parseJsonOr } from "../../../protocol/fault.js";
import { packageRoot } from "../../platform/settings/service.js";
import { realDisk, writeDurably } from "../../platform/system/disk.js";
import { realSystem } from "../../platform/system/system.js";
import { action, type Cli } from "../cli.js";
import { readGiven } from "../given-file.js";

async function keygen(cli: Cli, file: string): Promise<void> {
  const { SigningKey } = await import("../../../protocol/crypto.js");
  const { releaseKeyText } = await import("../../../protocol/release/keys.js");
  const seed = realSystem.random(32).toString("base64url");
  const key = releaseKeyText(new SigningKey(seed).publicKey);
  try {
    fs.writeFileSync(file, `${JSON.stringify({ release_secret: seed, key })}\n`, {
      flag: "wx",
      mode: 0o600,
      flush: true,
    });
  } catch (cause) {
    if (codeOf(cause) !== "EEXIST" && codeOf(cause) !== "ENOENT") throw cause;
    throw new Fault("usage", "bad_usage", `${file} cannot be created.`, "Name a new file, in a folder that exists.");
  }
  const advice = `Wrote the secret to ${file}. Keep it off the hub. On each device, run:`;
  cli.print({ file, key }, `${advice}\n\n  sudo hubward release trust ${key}`);
}

async function sign(cli: Cli, file: string, { key }: { key: string }): Promise<void> {
  const { SigningKey } = await import("../../../protocol/crypto.js");
  const { measure } = await import("../../../protocol/release/contents.js");
  const { releaseSecret } = await import("../../../protocol/release/keys.js");
  const { readPackage } = await import("../../../protocol/release/read-package.js");
  const { describePackage, packageId, releaseLimits, signedRelease } = await import(
    "../../../protocol/release/release.js"
  );
  const { release_secret } = parseJsonOr(
    releaseSecret,
    readGiven(key, releaseLimits.signatureBytes).toString(),
    () => new Fault("usage", "bad_usage", `${key} is not a release key.`, "`hubward release keygen FILE` makes one."),
  );
  const contents = await readPackage(readGiven(file, releaseLimits.packageBytes));
  const release = { ...packageId.parse(contents.id), ...(await measure(contents)) };
  const signature = `${file}.sig`;
  await writeDurably(realDisk, signature, signedRelease.write(new SigningKey(release_secret), release));
  cli.print({ ...release, signature }, `Signed ${describePackage(release)}. Keep ${signature} beside the package.`);
}

async function trust(cli: Cli, key: string): Promise<void> {
  const { keysIn, pinnedKeysPath, releaseKeyText } = await import("../../../protocol/release/keys.js");
  const [given] = keysIn(key);
  if (!given)
    throw new Fault("usage", "bad_usage", "That is not a release key.", "Give what `release keygen` printed.");
  const file = path.join(packageRoot(process.env), pinnedKeysPath);
  const before = fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "";
  if (!keysIn(before).includes(given)) {
    await writeDurably(realDisk, file, `${`${before.trimEnd()}\n${releaseKeyText(given)}`.trimStart()}\n`, 0o644);
  }
  // The spoke's user reads it too, whatever root's umask is.
  fs.chmodSync(file, 0o644);
  cli.print({ file, key }, `Pinned it in ${file}. The hub can send upgrades once deploy.allow has \`upgrade\`.`);
}

export function addReleaseCommands(program: Command): void {
  const release = program.command("release").description("sign packages, and pin the key on a device");
  release.command("keygen <file>").description("make a release key").action(action(keygen));
  release
    .command("sign <package>")
    .description("write a package's signature beside it")
    .requiredOption("--key <file>", "the file from `release keygen`")
    .action(action(sign));
  release.command("trust <key>").description("as root on a device: pin a release key").action(action(trust));
}
