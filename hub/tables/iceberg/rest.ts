import { Fault } from "../../../protocol/fault.js";
import { allowsDatabase, outOfScope } from "../../../src/platform/auth/scope.js";
import type { Call } from "../../../src/platform/http/api.js";
import { fold } from "../../../src/sql/quote.js";
import { onlyTables } from "../catalog/queue.js";
import type { Table } from "../catalog/tables.js";
import { listTables, tableName } from "../catalog/tables.js";
import type { Publish } from "../compaction/parts.js";
import type { Engine } from "../engine.js";
import { withFilesLease } from "../files-lease.js";
import { readMetadata, snapshotsOf } from "./snapshots.js";

const base = "/iceberg/v1";

const errorTypes: Record<string, string> = {
  unknown_table: "NoSuchTableException",
  unknown_database: "NoSuchNamespaceException",
  bad_token: "NotAuthorizedException",
};

function errorOf({ code, message, remedy, status }: Fault): Record<string, unknown> {
  const type = errorTypes[code] ?? (status === 403 ? "ForbiddenException" : "RESTException");
  return { error: { message: `${message} ${remedy}`, type, code: status } };
}

/** The reading half of Iceberg's REST catalog. A database is a namespace. */
export function addCatalogRoutes(engine: Engine, publish: Publish): void {
  const { db, node, catalog } = engine;
  const spec = { access: "read", scoped: true, errorFields: errorOf } as const;

  /** `answer` gets the tables that the caller may see, within the namespace if the path names one. */
  function get(
    path: string,
    summary: string,
    answer: (tables: Table[], call: Call<unknown, unknown>) => unknown,
  ): void {
    node.api.get(base + path, { ...spec, summary }, async (call) => {
      const scope = call.caller.scope ?? {};
      if (scope.spokes) throw outOfScope("The Iceberg catalog, whose tables hold every spoke's rows,");
      const namespace = call.param("namespace");
      const wanted = call.param("table") === "" ? undefined : onlyTables(`${namespace}.${call.param("table")}`);
      await catalog.catchUp(wanted);
      const tables = (await listTables(db)).filter(({ database }) => {
        return allowsDatabase(scope, database) && (namespace === "" || fold(database) === fold(namespace));
      });
      if (namespace !== "" && tables.length === 0 && call.param("table") === "") {
        throw new Fault("not_found", "unknown_database", `There is no database ${namespace}.`, "List the namespaces.");
      }
      return answer(tables, call);
    });
  }

  async function load(table: Table): Promise<string | undefined> {
    const [snapshot] = await snapshotsOf(db, table.id, 1);
    const metadata = await readMetadata(node, snapshot);
    return (
      metadata && `{"metadata-location":${JSON.stringify(snapshot?.metadata.uri)},"metadata":${metadata},"config":{}}`
    );
  }

  get("/config", "Iceberg: the catalog's settings.", () => ({ defaults: {}, overrides: {} }));
  get("/namespaces", "Iceberg: lists the databases.", (tables, { c }) => {
    const names = new Map(tables.map(({ database }) => [fold(database), [database]]));
    return { namespaces: c.req.query("parent") ? [] : [...names.values()] };
  });
  get("/namespaces/:namespace", "Iceberg: shows a database.", (_, { param }) => ({
    namespace: [param("namespace")],
    properties: {},
  }));
  get("/namespaces/:namespace/views", "Iceberg: there are no views.", () => ({ identifiers: [] }));
  get("/namespaces/:namespace/tables", "Iceberg: lists a database's tables.", (tables) => ({
    identifiers: tables.map(({ database, name }) => ({ namespace: [database], name })),
  }));
  get("/namespaces/:namespace/tables/:table", "Iceberg: loads a table.", async (tables, { c, param }) => {
    const table = tables.find(({ name }) => fold(name) === fold(param("table")));
    if (!table)
      throw new Fault("not_found", "unknown_table", `There is no table ${param("table")}.`, "List the tables.");
    const loaded =
      (await load(table)) ??
      (await withFilesLease(engine, c.req.raw.signal, (lease) => publish(table, lease)).then(() => load(table)));
    if (loaded) return c.body(loaded, 200, { "content-type": "application/json" });
    throw new Fault(
      "unavailable",
      "not_published",
      `${tableName(table)} has no snapshot yet.`,
      "Run `hubward compact`.",
    );
  });

  const reporting = { ...spec, summary: "Iceberg: takes an engine's report of a scan, and drops it." };
  node.api.post(`${base}/namespaces/:namespace/tables/:table/metrics`, reporting, ({ c }) => c.body(null, 204));
  for (const method of ["POST", "DELETE"] as const) {
    node.api.route(method, `${base}/:rest{.+}`, { ...spec, summary: "Iceberg: refuses every change." }, () => {
      throw new Fault("forbidden", "read_only", "This catalog is read-only.", "Rows reach its tables through the hub.");
    });
  }
}
