import type { FC } from "hono/jsx";
import { wallTime } from "../../../protocol/ledger.js";
import { describeEntry } from "../../../src/platform/text/entries.js";
import { formatCount, formatTime } from "../../../src/platform/text/format.js";
import { Badge, Card, Empty, List, type Tone } from "../../../src/platform/web/parts.js";
import type { LedgerPage, LedgerRow } from "../../records/pages.js";
import { ledgerQuery } from "../data/routes.js";
import { Choices, Older } from "../layout.js";
import { queryOf, spokeLink } from "../visit.js";
import { spokeRoute, type Tab } from "./frame.js";

const stateLooks: Record<NonNullable<LedgerRow["state"]>, [Tone, string]> = {
  held: ["good", "Held"],
  missing: ["warn", "Missing"],
  conflict: ["info", "In conflict"],
  superseded: ["off", "Rejected"],
  lost: ["bad", "Lost"],
};

export const StateBadge: FC<{ state: keyof typeof stateLooks }> = ({ state }) => (
  <Badge tone={stateLooks[state][0]}>{stateLooks[state][1]}</Badge>
);

export const ledgerTab: Tab = async (c, { spoke_id }) => {
  const asked = queryOf(c, ledgerQuery);
  const { entries, epochs, epoch } = await c.var.client.get<LedgerPage>(`${spokeRoute(spoke_id)}/ledger`, asked);
  const here = (change: object): string => spokeLink(spoke_id, "ledger", { epoch, ...change });
  const choices = epochs.map((one) => ({
    label: `${one.epoch.slice(0, 8)}${one.current ? "" : " (ended)"}`,
    href: here({ epoch: one.epoch }),
    current: one.epoch === epoch,
  }));
  const before = entries[asked.limit - 1]?.seq ?? 1;
  return (
    <Card title="Ledger" aside={epochs.length > 1 && <Choices label="Epochs" class="segments" of={choices} />}>
      {entries.length === 0 ? (
        <Empty title="No entries yet" hint="The spoke's signed ledger arrives with its first delivery." />
      ) : (
        <List
          head={["#Entry", "Time (UTC)", "Kind", "~What", "On the hub"]}
          rows={entries.map(({ seq, hash, entry, state }) => [
            <span title={hash}>{formatCount(seq)}</span>,
            wallTime.safeParse(entry.at).success && formatTime(entry.at, "second"),
            entry.kind,
            describeEntry(entry),
            state && <StateBadge state={state} />,
          ])}
        />
      )}
      <Older newest={asked.before !== undefined && here({})} older={before > 1 && here({ before })} />
    </Card>
  );
};
