import { sql } from "kysely";
import type { Module } from "../../src/platform/module.js";
import type { Service } from "../../src/platform/service.js";
import { databaseNow } from "../../src/platform/state/dialect.js";
import type { HubNode } from "../receive/node.js";
import { createReplicaTables, replicaTables } from "./schema.js";

async function sharedState({ db }: HubNode): Promise<Service> {
  const { postgresTotals } = await import("../../src/platform/state/postgres.js");
  return {
    async status() {
      const held = replicaTables(db).selectFrom("leases").select(["name", "holder"]).orderBy("name");
      const leases = await held.where("expires_at", ">", databaseNow).execute();
      const duties = leases.map(({ name, holder }) => `${name} on ${holder}`).join(", ");
      return { fields: { leases }, lines: [`State in PostgreSQL.${duties && ` Leases: ${duties}.`}`] };
    },
    async doctor() {
      const { rows } = await sql<{ fsync: string }>`show fsync`.execute(db);
      if (rows[0]?.fsync === "on") return [{ subject: "state", ok: true, message: "PostgreSQL syncs its commits." }];
      const message = "PostgreSQL has fsync off, so a power cut can undo what the hub has given receipts for.";
      return [{ subject: "state", ok: false, message, remedy: "Set fsync = on." }];
    },
    async metrics() {
      const samples = [{ value: postgresTotals.statements }];
      return [{ name: "hubward_state_statements_total", help: "Sent to PostgreSQL.", type: "counter", samples }];
    },
  };
}

/** What a hub has to say of a state that is outside it. */
export const replicas: Module<HubNode> = {
  name: "replicas",
  migrations: [createReplicaTables],
  open: (node) => (node.coordination.hasPeers ? sharedState(node) : {}),
};
