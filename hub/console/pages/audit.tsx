import { z } from "zod";
import { formatTime } from "../../../src/platform/text/format.js";
import { Badge, Card, Empty, List } from "../../../src/platform/web/parts.js";
import { Older } from "../layout.js";
import { type ConsoleApp, link, queryOf } from "../visit.js";
import { AccessFrame } from "./tokens.js";

const pageSize = 50;

/** As `GET /api/v1/audit` gives it. */
interface AuditEntry extends Record<"at" | "actor" | "address" | "detail" | "message", string | null> {
  id: number;
  action: string;
  outcome: string;
  refused: boolean;
}

export function addAuditPage(app: ConsoleApp): void {
  app.get("/audit", async (c) => {
    const { before } = queryOf(c, z.object({ before: z.coerce.number().int().optional() }));
    const asked = { before, limit: pageSize + 1 };
    const { entries } = await c.var.client.get<{ entries: AuditEntry[] }>("/api/v1/audit", asked);
    const rows = entries
      .slice(0, pageSize)
      .map(({ at, actor, address, action, detail, outcome, message, refused }) => [
        at && formatTime(at, "second"),
        [actor ?? "no valid token", address && <small>{address}</small>],
        [<code>{action}</code>, detail && <small>{detail}</small>],
        [
          <Badge tone={outcome === "ok" ? "good" : refused ? "bad" : "warn"}>{outcome}</Badge>,
          message && <small>{message}</small>,
        ],
      ]);
    return c.html(
      <AccessFrame c={c} title="Audit log">
        <Card title="Changes and refusals">
          {rows.length === 0 ? (
            <Empty title="Nothing here" hint="The log has each change by an admin, and each refused request." />
          ) : (
            <List head={["Time (UTC)", "Who", "~What", "~Outcome"]} rows={rows} />
          )}
          <Older
            newest={before !== undefined && link("/audit")}
            older={entries.length > pageSize && link("/audit", { before: entries[pageSize - 1]?.id })}
          />
        </Card>
      </AccessFrame>,
    );
  });
}
