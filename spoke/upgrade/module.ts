import { pinnedKeysPath } from "../../protocol/release/keys.js";
import { describePackage } from "../../protocol/release/release.js";
import { definitionsPart } from "../../src/pipeline/module.js";
import { defineModule } from "../../src/platform/module.js";
import type { Check } from "../../src/platform/service.js";
import { plural } from "../../src/platform/text/format.js";
import type { SpokeNode } from "../node.js";
import { fencePart } from "../orders/deployed.js";
import { errandsPart } from "../orders/errands/errand.js";
import { notPackaged, pinnedIn, UpgradeErrand } from "./errand.js";
import { Places, refusal } from "./handover.js";
import { Inventory } from "./inventory.js";
import { Readiness } from "./readiness.js";

const subject = "upgrades";
const unfit: Check = {
  subject,
  ok: false,
  message: notPackaged,
  remedy: "Install one, or take `upgrade` out of deploy.allow.",
};

function refuse(): never {
  throw refusal(notPackaged);
}

/** The daemon's part of an upgrade from the hub. */
export const upgrading = defineModule({
  name: "upgrade",
  needs: { errands: errandsPart, fence: fencePart, definitions: definitionsPart },
  open(node: SpokeNode, _settings, { errands, fence, definitions }) {
    const isAllowed = !fence.objection("upgrade");
    const places = Places.of(node.dir, node.system.env);
    if (!places) {
      errands.add({ kind: "upgrade", needs: "upgrade", vet: refuse, perform: refuse });
      return { doctor: async () => (isAllowed ? [unfit] : []) };
    }
    const inventory = new Inventory(node.db, places.root);
    const readiness = new Readiness(node, definitions);
    const errand = new UpgradeErrand(node, places, inventory, readiness);
    errands.add(errand);

    return {
      vitals: async () => ({ package: await inventory.now() }),
      async ready() {
        if (places.progress()?.phase === "trial") await readiness.check();
      },
      async run(signal) {
        const loop = { job: "check the installed files", everyMs: 7 * 86_400_000, firstMs: 60_000 };
        if (isAllowed) await node.loops.repeat(loop, signal, async () => void (await inventory.check(signal)));
      },
      async doctor() {
        if (!isAllowed) return [];
        const [installed, keys] = [await inventory.now(), pinnedIn(places).length];
        if (!installed) return [unfit];
        const message = `${describePackage(installed)}, with ${plural(keys, "release key")} in /${pinnedKeysPath}.`;
        return [
          { subject, ok: keys > 0, message, remedy: keys > 0 ? undefined : "Run `sudo hubward release trust KEY`." },
        ];
      },
      close: () => errand.close(),
    };
  },
});
