import { Fault } from "../../../protocol/fault.js";
import { describePackage, type InstalledPackage, misfit, type PackageId } from "../../../protocol/release/release.js";
import { plural } from "../../../src/platform/text/format.js";
import type { Survey } from "./requests.js";

/** Spokes that can take the same delta. With no base, that is the whole package. */
export interface Group {
  base?: InstalledPackage;
  spokes: string[];
}

export interface Plan {
  groups: Group[];
  /** They are given the order with no package, so that they show as unable to take it. */
  unable: string[];
  left_out: { spoke: string; reason: string }[];
}

const some = (spokes: string[]): string =>
  spokes.length > 3 ? `${spokes.slice(0, 3).join(", ")} and ${plural(spokes.length - 3, "other")}` : spokes.join(", ");

/** Sorts spokes by what they need. A whole package can be a month's budget, so it goes only with `whole`. */
export function planUpgrade(
  target: PackageId,
  { spokes, kept }: Survey,
  given: InstalledPackage[],
  whole: boolean,
): Plan {
  const bases = new Set([...kept, ...given.map(({ listing }) => listing)]);
  // A device that has not been heard from still has its image's package.
  const fitting = given.filter((one) => !misfit(target, one));
  const assumed = fitting.length === 1 ? fitting[0] : undefined;
  const plan: Plan = { groups: [], unable: [], left_out: [] };
  const groups = new Map<string, Group>();
  const lacking = new Map<string, string[]>();
  for (const { spoke, version, package: said, unable } of spokes) {
    const has = version === undefined ? assumed : said;
    const reason = has ? misfit(target, has) : version && "It was not installed from a .deb.";
    if (unable) plan.unable.push(spoke);
    else if (reason) plan.left_out.push({ spoke, reason });
    else {
      const base = has && bases.has(has.listing) ? has : undefined;
      const key = JSON.stringify([base?.listing, base?.differs]);
      const group = groups.get(key) ?? { base, spokes: [] };
      groups.set(key, group);
      group.spokes.push(spoke);
      const what = has ? `that build of ${describePackage(has)}` : "word of what is installed";
      if (!base && !whole) lacking.set(what, [...(lacking.get(what) ?? []), spoke]);
    }
  }
  if (lacking.size > 0) {
    const message = [...lacking].map(([what, ids]) => `For ${some(ids)}, the hub lacks ${what}.`).join("\n");
    const remedy = "Add --base FILE with the installed package, to send only what differs, or --whole to send it all.";
    throw new Fault("usage", "no_base_package", message, remedy);
  }
  return { ...plan, groups: [...groups.values()] };
}
