import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { formatBytes, formatTime } from "../../../src/platform/text/format.js";
import { Ago, Card, Empty, List } from "../../../src/platform/web/parts.js";
import { routeName } from "../../fleet/module.js";
import type { Conflict } from "../../query/provenance/conflicts.js";
import { ActionButton } from "../action.js";
import { offset } from "../data/routes.js";
import { Choices, Pager } from "../layout.js";
import { type ConsoleApp, queryOf, spokeLink } from "../visit.js";
import { addSpokeAction, type Tab } from "./frame.js";

export const conflictsRoute = "/api/v1/conflicts";
const resolveRoute = `${conflictsRoute}/resolve`;
const pageSize = 25;
const choices = z.object({ all: z.literal("true").optional(), offset });

type Copy = Conflict["copies"][number];
type Listing = { conflicts: Conflict[]; total: number };

const stateNames: Record<string, string> = {
  held: "In the tables",
  conflict: "Set aside",
  superseded: "Rejected",
  on_spoke: "Only on the spoke",
};

const isOpen = ({ copies }: Conflict): boolean => copies.some(({ state }) => !["held", "superseded"].includes(state));

function describe({ sha256, size, received_at }: Copy): string {
  const facts = size !== null && received_at ? ` (${formatBytes(size)}, received ${formatTime(received_at)} UTC)` : "";
  return `\`${sha256.slice(0, 16)}\`${facts}`;
}

export const conflictsTab: Tab = async (c, { spoke_id }) => {
  const { client, now } = c.var;
  const { all, offset } = queryOf(c, choices);
  const asked = { spoke: spoke_id, all, offset, limit: pageSize };
  const { conflicts, total } = await client.get<Listing>(conflictsRoute, asked);
  const mayChoose = (conflict: Conflict, { state }: Copy): boolean =>
    client.may("POST", resolveRoute) && state !== "on_spoke" && (state !== "held" || isOpen(conflict));
  const views = [undefined, "true"].map((one) => ({
    label: one ? "Settled too" : "Open",
    href: spokeLink(spoke_id, "conflicts", { all: one }),
    current: one === all,
  }));
  return (
    <Card title="Conflicts" aside={<Choices label="Which conflicts" class="segments" of={views} />}>
      {total === 0 && (
        <Empty
          title="No conflicts"
          hint="A conflict is a path that came twice with different content. The hub keeps both until you choose."
        />
      )}
      {conflicts.map((conflict) => (
        <article class="conflict">
          <h3>{conflict.path}</h3>
          <List
            head={["SHA-256", "#Size", "Received", "Route", "State", ""]}
            rows={conflict.copies.map((copy) => [
              <code title={copy.sha256}>{copy.sha256.slice(0, 16)}</code>,
              copy.size !== null && formatBytes(copy.size),
              <Ago time={copy.received_at} now={now} />,
              routeName(copy.route),
              stateNames[copy.state],
              mayChoose(conflict, copy) && (
                <ActionButton to={spokeLink(spoke_id, "settle")} fields={{ path: conflict.path, keep: copy.sha256 }}>
                  Use this copy
                </ActionButton>
              ),
            ])}
          />
        </article>
      ))}
      <Pager
        offset={offset}
        size={pageSize}
        total={total}
        linkTo={(at) => spokeLink(spoke_id, "conflicts", { all, offset: at })}
      />
    </Card>
  );
};

export function addConflictActions(app: ConsoleApp): void {
  addSpokeAction(app, "settle", {
    needs: ["POST", resolveRoute],
    tab: "conflicts",
    async plan({ spoke_id: spoke }, { path, keep }, c) {
      const { conflicts } = await c.var.client.get<Listing>(conflictsRoute, { spoke, path, all: "true", limit: 1 });
      const copies = conflicts.find((one) => one.path === path)?.copies ?? [];
      const chosen = copies.find(({ sha256 }) => sha256 === keep);
      if (!chosen) {
        const message = `${spoke} has no conflict on ${path} with that copy.`;
        throw new Fault("not_found", "unknown_conflict", message, "Its Conflicts tab lists those that it has.");
      }
      const fate = (copy: Copy): string =>
        copy.state === "on_spoke"
          ? "is only on the spoke, and will not be sent"
          : `${copy.state === "held" ? "leaves" : "stays out of"} the tables. The hub keeps it, so you can choose it later`;
      return {
        title: `Use this copy of ${path}?`,
        effects: [
          `Queries will ${chosen.state === "held" ? "go on reading" : "read"} the copy ${describe(chosen)}.`,
          ...copies.filter((copy) => copy !== chosen).map((copy) => `The copy ${describe(copy)} ${fate(copy)}.`),
        ],
        button: "Use this copy",
        basis: copies.map(({ sha256, state }) => `${sha256} ${state}`).join(),
      };
    },
    async run(c, { spoke_id }, { path, keep = "" }) {
      await c.var.client.call("POST", resolveRoute, { artifact: `${spoke_id}/${path}`, keep });
      return `The copy ${keep.slice(0, 16)} of ${path} is the one in use.`;
    },
  });
}
