import fs from "node:fs";
import path from "node:path";
import { codeOf, Fault } from "../../../protocol/fault.js";
import { unlessAbsent } from "../../../src/platform/system/disk.js";
import type { SpokeNode } from "../../node.js";
import { orderFolders } from "../folders.js";
import type { Given, Standing } from "../kind.js";
import { placeCopy } from "./place.js";

/** Files for the inbox. An order's text is the name of its one file. */
export function fileOrders({ dir, system: { disk } }: SpokeNode): Standing {
  const named = ({ text, files = [] }: Given): { sha256: string; size: number; file: string }[] =>
    files
      .filter(({ name }) => name === text)
      .map((one) => ({ ...one, file: path.join(dir, orderFolders.inbox, text) }));
  return {
    kind: "file",
    needs: "files",
    placesOf: named,
    async prepare(order, fileOf) {
      const source = fileOf(order.text);
      const [{ sha256, file }] = named(order) as [ReturnType<typeof named>[number]];
      await placeCopy(disk, source, file).catch((error: unknown) => {
        if (!["EISDIR", "ENOTDIR", "EEXIST"].includes(codeOf(error) ?? "")) throw error;
        const message = `inbox/${order.text} cannot be written, since a file has a folder's name, or a folder the file's.`;
        throw new Fault("conflict", "name_taken", message, "");
      });
      return { text: order.text, digest: sha256 };
    },
    async whyStopped(running) {
      const isWhole = named(running).every(
        ({ file, size }) => fs.statSync(file, { throwIfNoEntry: false })?.size === size,
      );
      return isWhole ? undefined : `inbox/${running.text} has been changed or removed on the device.`;
    },
    async remove(running) {
      for (const { file } of named(running)) {
        await disk.remove(file);
        await unlessAbsent(disk.sync(path.dirname(file)));
      }
    },
  };
}
