import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { sha256 } from "../../../protocol/crypto.js";
import { Fault } from "../../../protocol/fault.js";
import { measure } from "../../../protocol/release/contents.js";
import { type Package, readPackage } from "../../../protocol/release/read-package.js";
import { describePackage, releaseLimits, signedRelease } from "../../../protocol/release/release.js";
import type { Cli } from "../../../src/cli/cli.js";
import { readGiven } from "../../../src/cli/given-file.js";
import { formatBytes, plural, printable } from "../../../src/platform/text/format.js";
import { type AimOptions, aimOf, givenText, uploadFile } from "../orders/commands/aim.js";
import type { KeptFile } from "../orders/files.js";
import type { Given } from "../orders/give.js";
import { makeDelta } from "./make-delta.js";
import { planUpgrade } from "./plan.js";
import type { Survey } from "./requests.js";
import { upgradeRoute } from "./routes.js";

export interface UpgradeOptions extends AimOptions {
  base?: string[];
  whole?: boolean;
}

async function signatureOf(file: string, target: Package): Promise<string> {
  const remedy = `The release's maker writes it with \`hubward release sign ${file} --key FILE\`.`;
  const signed = readGiven(`${file}.sig`, releaseLimits.signatureBytes, remedy);
  if (signedRelease.peek(signed, `${file}.sig`).sha256 === (await measure(target)).sha256) return signed.toString();
  throw new Fault("integrity", "bad_signature", `${file}.sig is the signature of another package.`, remedy);
}

/** What `hubward upgrade` does. */
export async function upgrade(cli: Cli, file: string, options: UpgradeOptions): Promise<void> {
  const { dryRun: dry_run, whole = false } = options;
  const aim = aimOf(options);
  const deb = readGiven(file, releaseLimits.packageBytes);
  const target = await readPackage(deb);
  const release = await signatureOf(file, target);
  // Only one base is unpacked at a time.
  const given = [{ id: target.id, bytes: deb }];
  for (const bytes of (options.base ?? []).map((base) => readGiven(base, releaseLimits.packageBytes))) {
    given.push({ id: (await readPackage(bytes)).id, bytes });
  }

  const survey = await cli.call<Survey>("POST", `${upgradeRoute}/survey`, aim);
  const { groups, unable, left_out } = planUpgrade(
    target.id,
    survey,
    given.map(({ id }) => id),
    whole,
  );
  const lines = left_out.map(({ spoke, reason }) => `${spoke} is left out. ${reason}`);
  const spokes = [...unable, ...groups.flatMap((group) => group.spokes)];
  if (spokes.length === 0) {
    const message = [`No spoke can take ${describePackage(target.id)}.`, ...lines.slice(0, 10)].join("\n");
    throw new Fault("usage", "no_such_spoke", message, "Choose another package, or other spokes.");
  }

  const keep = async (bytes: Buffer): Promise<KeptFile> =>
    dry_run ? { sha256: sha256(bytes), size: bytes.length } : uploadFile(cli, Readable.from([bytes]));
  const bytesOf = async (listing: string): Promise<Buffer> =>
    given.find(({ id }) => id.listing === listing)?.bytes ??
    buffer(await cli.stream("GET", `${upgradeRoute}/packages/${listing}`));
  const deltas = [];
  for (const { base, spokes } of groups) {
    const delta = await makeDelta(target, base && (await readPackage(await bytesOf(base.listing))), base?.differs);
    deltas.push({ from: base?.version, spokes, file: await keep(delta) });
    const what = base
      ? `From ${base.version}: ${formatBytes(delta.length)} in place of ${formatBytes(deb.length)}`
      : `Whole: ${formatBytes(delta.length)}`;
    lines.push(`${what}, for ${plural(spokes.length, "spoke")}.`);
  }
  const packages = [];
  for (const { id, bytes } of given)
    if (!survey.kept.includes(id.listing)) packages.push({ id, file: await keep(bytes) });

  const order = await cli.call<Given>("POST", upgradeRoute, { ...aim, spokes, release, deltas, packages, dry_run });
  const said = givenText(order, ["send", "Ordered"], `${describePackage(target.id)} to`);
  cli.print({ ...order, deltas, left_out }, [...lines.map(printable), said].join("\n"));
}
