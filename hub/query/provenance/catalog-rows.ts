import { setImmediate } from "node:timers/promises";
import { tableOf } from "../../../protocol/names.js";
import { allowsArtifact, allowsDatabase, type Scope } from "../../../src/platform/auth/scope.js";
import type { State } from "../../../src/platform/state/state.js";
import { fold } from "../../../src/sql/quote.js";
import type { Bounds } from "../../../src/sql/statement/filter-of.js";
import { listSpokes } from "../../identity/spokes.js";
import { countGaps } from "../../records/gaps.js";
import { absentEntries } from "../../records/ledger/absent.js";
import { withEntries } from "../../records/ledger/entries.js";
import { runOf } from "../../records/ledger/runs.js";
import { type Search, searchArtifacts } from "../../records/search.js";
import { selectArtifacts, sharesOf } from "../../tables/catalog/contents.js";
import { artifactName } from "../../tables/catalog/files.js";
import { onlyTables, type Wanted } from "../../tables/catalog/queue.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";
import { columnsOf, listTables, type Table, tableName } from "../../tables/catalog/tables.js";
import { storedDerivations } from "../derived/schema.js";
import { keyOf, listViews } from "../views/saved.js";
import { count, placesIn, type SystemTable, text, time } from "./system-table.js";

const pageRows = 500;

function describes({ table_name }: Bounds): Wanted {
  return table_name?.is ? onlyTables(...table_name.is) : () => true;
}

async function tablesIn(db: CatalogDb, scope: Scope, bounds: Bounds = {}): Promise<Table[]> {
  const isWanted = describes(bounds);
  return (await listTables(db)).filter(
    (table) => allowsDatabase(scope, table.database) && isWanted(fold(tableName(table))),
  );
}

export async function rollupTables(db: CatalogDb): Promise<string[]> {
  const links = [...(await storedDerivations(db as unknown as State)).values()].flat();
  return links.flatMap((link) => (link.kind === "rollup" && link.query !== undefined ? link.table : []));
}

const tables: SystemTable = {
  columns: { database: text, name: text, spokes: count, artifacts: count, rows: count, min_time: time, max_time: time },
  describes: () => () => true,
  async *pages(db, scope) {
    const views = await listViews(db, scope);
    yield views.map(({ database, name }) => ({ database, name }));
    const rollups = scope.spokes ? await rollupTables(db) : [];
    for (const table of await tablesIn(db, scope)) {
      if (views.some(({ key }) => key === keyOf(table))) continue;
      const shares = await sharesOf(db, table, scope);
      if (scope.spokes && shares.length === 0) {
        // Its sizes would tell of other spokes.
        if (rollups.includes(fold(tableName(table)))) yield [table];
        continue;
      }
      const times = shares
        .flatMap(({ min_time, max_time }) => [min_time ?? [], max_time ?? []].flat())
        .sort((a, b) => a - b);
      const total = (key: "artifacts" | "rows"): number => shares.reduce((sum, share) => sum + share[key], 0);
      const sizes = { spokes: shares.length, artifacts: total("artifacts"), rows: total("rows") };
      yield [{ ...table, ...sizes, min_time: times[0], max_time: times.at(-1) }];
    }
  },
};

const columns: SystemTable = {
  columns: { table_name: text, id: count, name: text, type: text, clash_of: text },
  describes,
  async *pages(db, scope, bounds) {
    for (const table of await tablesIn(db, scope, bounds)) {
      yield (await columnsOf(db, table.id)).map((column) => ({ ...column, table_name: tableName(table) }));
    }
  },
};

const coverage: SystemTable = {
  columns: {
    ...{ table_name: text, spoke: text, artifacts: count, rows: count, min_time: time, max_time: time },
    ...{ missing: count, lost: count, conflict: count, unreadable: count, unseen: count, heard_through: time },
  },
  describes,
  async *pages(db, scope, bounds) {
    const absent = await absentEntries(db);
    const spokes = await listSpokes(db);
    const heard = new Map(spokes.map(({ id, heard_through }) => [id, heard_through]));
    const rows = new Map<string, object>();
    const add = (table_name: string, spoke: string, fields: object): void => {
      const key = `${spoke}/${fold(table_name)}`;
      const none = { artifacts: 0, rows: 0, missing: 0, lost: 0, conflict: 0, unreadable: 0 };
      const known = { unseen: absent.get(spoke)?.unseen ?? 0, heard_through: heard.get(spoke) };
      rows.set(key, { table_name, spoke, ...none, ...known, ...rows.get(key), ...fields });
    };
    for (const table of await tablesIn(db, scope, bounds)) {
      for (const share of await sharesOf(db, table, scope)) add(tableName(table), share.spoke, share);
      await setImmediate();
    }
    for (const gap of await countGaps(db))
      if (allowsArtifact(scope, gap)) add(gap.table, gap.spoke_id, { [gap.state]: gap.count });
    yield [...rows.values()];
  },
};

function searchOf(bounds: Bounds): Search {
  const { table_name, sha256, received_at, run, state } = bounds;
  return {
    ...placesIn(bounds),
    ...{ tables: table_name?.is, hashes: sha256?.is, received: received_at, runs: run?.is },
    isNotHeld: state?.is?.every((one) => one === "conflict" || one === "superseded"),
  };
}

const artifacts: SystemTable = {
  columns: {
    ...{ artifact: text, spoke: text, path: text, table_name: text, sha256: text, size: count, state: text },
    ...{ rows: count, min_time: time, max_time: time, run: text, route: text, received_at: time },
    ...{ epoch: text, seq: count, location: text, merged_into: text, problem: text, retraction: text },
  },
  describes(bounds) {
    const paths = searchOf(bounds).paths;
    return paths ? onlyTables(...paths.flatMap((path) => tableOf(path) ?? [])) : describes(bounds);
  },
  async *pages(db, scope, bounds) {
    for await (const ids of searchArtifacts(db, searchOf(bounds), pageRows)) {
      const page =
        ids.length > 0
          ? await selectArtifacts(db).where("artifact.id", "in", ids).orderBy("artifact.id").execute()
          : [];
      yield (await withEntries(db, page))
        .filter((row) => allowsArtifact(scope, row))
        .map((row) => ({
          ...row,
          artifact: artifactName(row),
          spoke: row.spoke_id,
          state: row.shown_state,
          run: runOf(row),
          entry: undefined,
        }));
    }
  },
};

export const catalogTables = { tables, columns, coverage, artifacts };
