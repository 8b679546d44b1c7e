// The manual's recipe for an encrypted volume, word for word, on a PC that is restarted with its key and without.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { eventually } from "../../harness/processes.js";
import type { Site } from "../../harness/site.js";
import { findProgram } from "../../services/programs.js";
import { blankDisk, disk, makePc, pcRoot } from "./pc.js";
import { enter, output, spokePackage } from "./root.js";
import { shoreFor } from "./shore.js";

/** Each section's commands, in a file named by its heading. */
function writeRecipe(folder: string): void {
  fs.mkdirSync(folder);
  for (const section of fs.readFileSync("docs/tasks/encryption.md", "utf8").split(/^##+ /m)) {
    const commands = /^```sh\n(.*?)^```/ms.exec(section)?.[1];
    if (commands) fs.writeFileSync(`${folder}/${section.split("\n")[0]}`, commands);
  }
}

/** Gives `use` what qemu needs to have this chip. Its state outlives each start. */
async function withTpm(site: Site, chip: string, use: (hardware: string[]) => Promise<void>): Promise<void> {
  const [state, socket] = [site.path(chip), site.path(`${chip}.sock`)];
  fs.mkdirSync(state, { recursive: true });
  fs.rmSync(socket, { force: true });
  const flags = ["socket", "--tpm2", "--tpmstate", `dir=${state}`, "--ctrl", `type=unixio,path=${socket}`];
  const swtpm = spawn(findProgram({ name: "swtpm", debian: "swtpm" }), flags, { stdio: "inherit" });
  const exited = once(swtpm, "exit");
  try {
    await eventually("swtpm", () => fs.existsSync(socket));
    await use([
      ...["-chardev", `socket,id=chip,path=${socket}`, "-tpmdev", "emulator,id=tpm,chardev=chip"],
      ...["-device", "tpm-tis,tpmdev=tpm"],
    ]);
  } finally {
    swtpm.kill();
    await exited;
  }
}

export async function tryEncryption(site: Site): Promise<void> {
  const root = await pcRoot(site);
  fs.renameSync(spokePackage(site.root), `${root.folder}/test/first.deb`);
  await enter(root, ["dpkg", "--install", "/test/first.deb"]);
  writeRecipe(`${root.folder}/test/recipe`);
  const expectRows = await shoreFor(site, root);
  await enter(root, ["bash", "/test/encryption.sh", "prepare"]);
  const { image, boot } = await makePc(site, root);
  const volume = blankDisk(site, "volume.img", "512M");
  const stick = disk(blankDisk(site, "stick.img", "16M"));

  const start = async (part: string, hardware: string[] = []): Promise<void> => {
    await boot("encryption", part, [...disk(volume), ...hardware]);
    assert.ok(!fs.readFileSync(volume).includes("seen-in-the-clear"), "The raw disk shows what was stored.");
  };
  await withTpm(site, "own", (tpm) => start("set_up_tpm", tpm));
  await withTpm(site, "own", (tpm) => start("with_key", tpm));
  await withTpm(site, "other", (tpm) => start("other_tpm", [...tpm, ...stick]));
  await start("with_key", stick);
  await start("no_stick");
  await start("late_server", disk(blankDisk(site, "stacks.img", "2G")));
  output(findProgram({ name: "debugfs", debian: "e2fsprogs" }), "-R", `rdump /media/usb ${site.root}`, image);
  await expectRows(site.path("usb"), 1);
}
