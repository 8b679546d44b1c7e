// `npm run test:platform -- NAME...`: tries the spoke's package where this machine's own tests cannot.
import { Site } from "../../harness/site.js";
import { isRoot } from "../../services/programs.js";
import { tryArm } from "./arm.js";
import { tryEncryption } from "./encryption.js";
import { tryRpm } from "./rpm.js";

const platforms = new Map<string, (site: Site) => Promise<void>>([
  ["arm64", (site) => tryArm(site, "arm64")],
  ["armhf", (site) => tryArm(site, "armhf")],
  ["rpm", tryRpm],
  ["encryption", tryEncryption],
]);

const names = process.argv.slice(2);
if (!isRoot || process.arch !== "x64" || names.length === 0 || !names.every((name) => platforms.has(name))) {
  console.error(`Run as root on x86-64: npm run test:platform -- ${[...platforms.keys()].join("|")}`);
  process.exit(1);
}
for (const name of names) {
  const site = new Site();
  try {
    await platforms.get(name)?.(site);
    console.log(`${name}: all passed.`);
  } finally {
    await site.close();
  }
}
