// The rpm, installed, upgraded and removed by a real rpm. The system around it is Debian's.
import fs from "node:fs";
import type { Site } from "../../harness/site.js";
import { findProgram } from "../../services/programs.js";
import { pcRoot } from "./pc.js";
import { enter, spokePackage } from "./root.js";
import { shoreFor } from "./shore.js";

export async function tryRpm(site: Site): Promise<void> {
  findProgram({ name: "rpmbuild", debian: "rpm" });
  const root = await pcRoot(site);
  const folder = `${root.folder}/test`;
  for (const [name, revision] of Object.entries({ first: "1", second: "2" })) {
    fs.renameSync(spokePackage(folder, "--format", "rpm", "--revision", revision), `${folder}/${name}.rpm`);
  }
  const expectRows = await shoreFor(site, root);
  console.log(await enter(root, ["bash", "/test/rpm.sh"]));
  await expectRows(`${root.folder}/media/usb`, 2);
}
