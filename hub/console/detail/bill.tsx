import { billItems, billSummary } from "../../../src/delivery/link/bill.js";
import { formatBytes, formatTime } from "../../../src/platform/text/format.js";
import { Card, Empty, List } from "../../../src/platform/web/parts.js";
import type { Tab } from "./frame.js";

export const billTab: Tab = async (_, { vitals: { bill } = {} }) => {
  if (!bill?.links.length) {
    return (
      <Card>
        <Empty
          title="No bill yet"
          hint="A spoke from version 0.2.0 on says what its links carry, once it sends data."
        />
      </Card>
    );
  }
  return bill.links.map((link) => (
    <Card title={`Link ${link.link}`} aside={<small>Counted by the spoke at {formatTime(bill.as_of)} UTC</small>}>
      <p class="pad">{billSummary(link)}.</p>
      <List
        head={["~Spent on", "#Bytes", "#Share"]}
        rows={billItems(link).map(([what, bytes]) => [
          what,
          formatBytes(bytes),
          `${Math.round((100 * bytes) / Math.max(1, link.bytes))}%`,
        ])}
      />
    </Card>
  ));
};
