// A drive goes between machines whose users have nothing in common. So on a filesystem that has owners, what is
// written to it is as open as it would be on FAT, whatever the umask. Signatures and encryption protect it, not modes.
import fs from "node:fs";
import type { Disk } from "../../platform/system/disk.js";

/** Any user may read a file, and add to or remove from a folder. */
export function openToAll(target: string): void {
  const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK } = fs.constants;
  try {
    const descriptor = fs.openSync(target, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    try {
      const stat = fs.fstatSync(descriptor);
      if (stat.isDirectory()) fs.fchmodSync(descriptor, 0o777);
      else if (stat.nlink === 1) fs.fchmodSync(descriptor, 0o644);
    } finally {
      fs.closeSync(descriptor);
    }
  } catch {
    // FAT has no modes to set, and another user's folder is not ours to change.
  }
}

/** The disk to write to a drive with. */
export function onDrive(disk: Disk): Disk {
  return {
    async open(file, flags, mode) {
      const handle = await disk.open(file, flags, mode);
      openToAll(file);
      return handle;
    },
    create(file, bytes) {
      disk.create(file, bytes);
      openToAll(file);
    },
    makeFolder(folder, mode) {
      const parents = disk.makeFolder(folder, mode);
      let made = folder;
      for (const parent of parents) {
        openToAll(made);
        made = parent;
      }
      return parents;
    },
    sync: (target) => disk.sync(target),
    rename: (from, to) => disk.rename(from, to),
    remove: (target) => disk.remove(target),
    unlink: (file) => disk.unlink(file),
    removeIfEmpty: (folder) => disk.removeIfEmpty(folder),
    space: (folder) => disk.space(folder),
  };
}
