import { z } from "zod";
import { plainText } from "../../../protocol/names.js";
import { outOfScope } from "../../../src/platform/auth/scope.js";
import { defineModule } from "../../../src/platform/module.js";
import type { Service } from "../../../src/platform/service.js";
import type { HubNode } from "../../receive/node.js";
import { onlyTables } from "../../tables/catalog/queue.js";
import { type Engine, enginePart } from "../../tables/engine.js";
import { listConflicts, resolveConflict } from "./conflicts.js";
import { findArtifact } from "./find.js";
import { setRetracted } from "./retract.js";
import { prove, trace } from "./trace.js";

const artifact = plainText(1200);

function open(engine: Engine): Service {
  const { node } = engine;
  const { api } = node;
  const reading = { access: "read", scoped: true, query: z.object({ artifact }) } as const;

  api.get("/api/v1/trace", { ...reading, summary: "Where an artifact came from." }, async ({ query, caller }) => {
    const { table_name } = await findArtifact(engine.db, query.artifact, caller.scope);
    await engine.catalog.catchUp(onlyTables(table_name ?? ""));
    // A run names its sources and steps, which may belong to other databases.
    return trace(engine, await findArtifact(engine.db, query.artifact, caller.scope), !caller.scope?.databases);
  });

  api.get(
    "/api/v1/proof",
    { ...reading, summary: "A proof of an artifact's origin and receipt." },
    async ({ query, caller }) => {
      if (caller.scope?.databases) throw outOfScope("A proof, which holds ledger entries of any database,");
      return prove(engine, await findArtifact(engine.db, query.artifact, caller.scope));
    },
  );

  const retraction = z.strictObject({
    target: artifact,
    reason: plainText(1000).optional(),
    undo: z.boolean().optional(),
  });
  api.post(
    "/api/v1/retract",
    { summary: "Hides the rows of an artifact or a run, or shows them again.", access: "admin", body: retraction },
    ({ body: { target, reason = "", undo }, caller }) =>
      setRetracted(engine, target, undo ? undefined : { at: node.system.clock.now(), by: caller.name, reason }),
  );

  const listing = z.object({
    all: z.stringbool().default(false),
    spoke: z.string().optional(),
    path: z.string().optional(),
    offset: z.coerce.number().int().min(0).optional(),
    limit: z.coerce.number().int().min(1).optional(),
  });
  api.get(
    "/api/v1/conflicts",
    { summary: "Lists paths that came with more than one content.", access: "read", query: listing },
    ({ query }) => listConflicts(engine, query),
  );

  const choice = z.strictObject({
    artifact,
    keep: z.string().regex(/^(held|latest|[0-9a-f]{4,64})$/i, "must be held, latest or the start of a copy's hash"),
  });
  api.post(
    "/api/v1/conflicts/resolve",
    { summary: "Picks the copy that the tables use.", access: "admin", body: choice },
    ({ body }) => resolveConflict(engine, body.artifact, body.keep),
  );
  return {};
}

export const provenance = defineModule({
  name: "provenance",
  needs: { engine: enginePart },
  open: (_node: HubNode, _settings, { engine }) => open(engine),
});
