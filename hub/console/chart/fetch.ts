// Asks spokes for what a chart shades.

import { instant } from "../../../src/platform/settings/units.js";
import { formatBytes, plural } from "../../../src/platform/text/format.js";
import { spanText } from "../../../src/sql/answer/spans.js";
import type { Fetched } from "../../fleet/orders/fetch/by-time.js";
import { addAction } from "../action.js";
import { type ConsoleApp, link, type Page } from "../visit.js";

export const stretchRoute = "/api/v1/fetch/stretch";
const listedSpokes = 20;

type Fields = Record<string, string | undefined>;

const askFor = (c: Page, { table, spoke, from, until }: Fields, dry_run: boolean): Promise<Fetched> =>
  c.var.client.call("POST", stretchRoute, { table, spoke, from, until, dry_run });

const amount = ({ bytes, artifacts }: Pick<Fetched, "bytes" | "artifacts">): string =>
  `${formatBytes(bytes)} in ${plural(artifacts, "artifact")}`;

export function addFetchAction(app: ConsoleApp): void {
  addAction(app, "/fetch", {
    needs: ["POST", stretchRoute],
    section: "Explore",
    back: (_, { back = "" }) => (/^\/console\/(explore|query)(\?[!-~]*)?$/.test(back) ? back : link("/explore")),
    async plan(c, fields) {
      const fetched = await askFor(c, fields, true);
      const span = spanText({ from: instant.parse(fields.from), until: instant.parse(fields.until) - 1 }, c.var.now);
      const shares = fetched.spokes.map(({ spoke, obstacle, ...share }) =>
        obstacle
          ? `${spoke} cannot be asked for its ${amount(share)}, as ${obstacle}.`
          : `${spoke} will be asked for ${amount(share)} at its next contact or drive.`,
      );
      const more = shares.length > listedSpokes ? [`And ${plural(shares.length - listedSpokes, "more spoke")}.`] : [];
      const total = `${fetched.table} lacks ${amount(fetched)} that can be asked for, from ${span} (UTC).`;
      return {
        title: `Fetch ${formatBytes(fetched.bytes)} of ${fetched.table}?`,
        effects: [total, ...shares.slice(0, listedSpokes), ...more],
        button: "Fetch",
      };
    },
    async run(c, fields) {
      const fetched = await askFor(c, fields, false);
      const asked = fetched.spokes.filter(({ obstacle }) => !obstacle);
      if (asked.length === 0) return "No spoke was asked, as this hub can ask none that holds something back then.";
      const who = asked.length === 1 ? asked[0]?.spoke : plural(asked.length, "spoke");
      return `${who} will be asked for ${amount(fetched)} at the next contact or drive.`;
    },
  });
}
