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

/** The names that a path may mean, likeliest first. Java's client sends a space as +, and others leave a + as it is. */
function readingsOf({ c, param }: Call<unknown, unknown>): [namespace: string, table: string][] {
  const [, sentNamespace, , sentTable] = new URL(c.req.url).pathname.slice(base.length + 1).split("/");
  const meanings = (name: string, sent = ""): Set<string> =>
    new Set(
      name && sent.includes("+")
        ? [new URLSearchParams(`name=${sent.replaceAll("&", "%26")}`).get("name") ?? name, name]
        : [name],
    );
  return [...meanings(param("namespace"), sentNamespace)].flatMap((namespace) =>
    [...meanings(param("table"), sentTable)].map((table): [string, string] => [namespace, table]),
  );
}

/** The reading half of Iceberg's REST catalog. A database is a namespace. */
export function addCatalogRoutes(engine: Engine, publish: Publish): void {
  const { db, node, catalog } = engine;
  const spec = { access: "read", scoped: true, errorFields: errorOf } as const;

  /** `answer` gets the tables that the caller may see, within the namespace and of the name that the path gives. */
  function get(
    path: string,
    summary: string,
    answer: (tables: Table[], call: Call<unknown, unknown>) => unknown,
  ): void {
    node.api.get(base + path, { ...spec, summary }, async (call) => {
      const scope = call.caller.scope ?? {};
      if (scope.spokes) throw outOfScope("The Iceberg catalog, whose tables hold every spoke's rows,");
      for (const [namespace, table] of readingsOf(call)) {
        await catalog.catchUp(table === "" ? undefined : onlyTables(`${namespace}.${table}`));
        const fits = (name: string, wanted: string): boolean => wanted === "" || fold(name) === fold(wanted);
        const tables = (await listTables(db)).filter(
          ({ database, name }) => allowsDatabase(scope, database) && fits(database, namespace) && fits(name, table),
        );
        if (namespace !== "" && tables.length === 0) continue;
        return call.c.req.method === "HEAD" ? call.c.body(null, 204) : answer(tables, call);
      }
      const [namespace, table] = [call.param("namespace"), call.param("table")];
      throw table === ""
        ? new Fault("not_found", "unknown_database", `There is no database ${namespace}.`, "List the namespaces.")
        : new Fault("not_found", "unknown_table", `There is no table ${table}.`, "List the tables.");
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
  get("/namespaces/:namespace", "Iceberg: shows a database.", ([table]) => ({
    namespace: [table?.database],
    properties: {},
  }));
  get("/namespaces/:namespace/views", "Iceberg: there are no views.", () => ({ identifiers: [] }));
  get("/namespaces/:namespace/tables", "Iceberg: lists a database's tables.", (tables) => ({
    identifiers: tables.map(({ database, name }) => ({ namespace: [database], name })),
  }));
  get("/namespaces/:namespace/tables/:table", "Iceberg: loads a table.", async (tables, { c }) => {
    const table = tables[0] as Table;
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
