import { z } from "zod";
import { formatBytes, formatCount, formatTime } from "../../../src/platform/text/format.js";
import { Card, Empty, List } from "../../../src/platform/web/parts.js";
import type { ImportView } from "../../receive/drives/history.js";
import { offset } from "../data/routes.js";
import { Pager } from "../layout.js";
import { queryOf, spokeLink } from "../visit.js";
import type { Tab } from "./frame.js";

export const bundlesRoute = "/api/v1/bundle-import/history";
const pageSize = 50;

export const bundlesTab: Tab = async (c, { spoke_id }) => {
  const asked = { ...queryOf(c, z.object({ offset })), limit: pageSize };
  const route = `${bundlesRoute}/${encodeURIComponent(spoke_id)}`;
  const { bundles, total } = await c.var.client.get<{ bundles: ImportView[]; total: number }>(route, asked);
  return (
    <Card title="Bundles">
      {total === 0 ? (
        <Empty title="No drives yet" hint="A courier runs `hubward export` on the device, and `hubward import` here." />
      ) : (
        <List
          head={["~Bundle", "Written (UTC)", "Imported (UTC)", "#Artifacts", "#Size", "Format", "~From"]}
          rows={bundles.map((bundle) => [
            <code>{bundle.bundle_id}</code>,
            ...[bundle.created_at, bundle.imported_at].map((time) => time && formatTime(time)),
            formatCount(bundle.file_count),
            formatBytes(bundle.bytes_total),
            bundle.format,
            bundle.source,
          ])}
        />
      )}
      <Pager
        offset={asked.offset}
        size={pageSize}
        total={total}
        linkTo={(at) => spokeLink(spoke_id, "bundles", { offset: at })}
      />
    </Card>
  );
};
