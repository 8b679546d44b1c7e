import type { NewArtifact, Outbox } from "../../src/delivery/outbox.js";
import type { OutboxRow } from "../../src/delivery/schema.js";
import type { State } from "../../src/platform/state/state.js";

export function byPath(rows: OutboxRow[]): Map<string, OutboxRow[]> {
  const groups = new Map<string, OutboxRow[]>();
  for (const row of rows) groups.set(row.path, [...(groups.get(row.path) ?? []), row]);
  return groups;
}

/** Records hashed files. Content that a path has had before is the same artifact. Returns those that are new. */
export async function declare(trx: State, outbox: Outbox, found: NewArtifact[]): Promise<NewArtifact[]> {
  const paths = found.map(({ path }) => path);
  const known = byPath(await outbox.onPaths(trx, paths));
  const fresh: NewArtifact[] = [];
  for (const file of found) {
    const rows = known.get(file.path) ?? [];
    const same = rows.find((row) => row.sha256 === file.sha256);
    const own = same ? undefined : rows.find((row) => row.generated);
    if (own) {
      // Damage, in a file that retention has let go of: it was left as changed, or a power cut undid its deletion.
      await outbox.setFingerprint(trx, own.seq, file.fingerprint);
      continue;
    }
    for (const row of rows) {
      if (row === same || row.fingerprint === null) continue;
      await outbox.setFingerprint(trx, row.seq, null);
      // What is on a drive may yet arrive.
      if (row.state !== "exported") await outbox.skip(trx, [row], "The file was replaced before it was delivered.");
    }
    if (!same) fresh.push(file);
    else {
      await outbox.setFingerprint(trx, same.seq, file.fingerprint);
      // A file that was given up for gone is back. One that was dismissed never left, and stays dismissed.
      if (same.fingerprint === null && same.state === "skipped") await outbox.requeue(trx, [same]);
    }
  }
  fresh.sort((a, b) => a.created_at - b.created_at || (a.path < b.path ? -1 : 1));
  await outbox.add(trx, fresh);
  return fresh;
}
