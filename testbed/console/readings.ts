// Made-up readings for the tests of charts.
import type { Page } from "playwright-core";
import { sha256 } from "../../protocol/crypto.js";
import type { TestHub } from "../harness/nodes.js";
import { parquet } from "../harness/sql.js";

/** A row every `seconds` from the start of 1 March 2026. `columns` may use `range`, the row's number. */
export const readings = (columns: string, rows: number, seconds = 10, where = "true"): string =>
  `SELECT TIMESTAMPTZ '2026-03-01 00:00:00Z' + to_seconds(range * ${seconds}) AS time, ${columns}
   FROM range(${rows}) WHERE ${where}`;

/** Hands the hub a file as if the spoke had sent it. */
export async function deliver(hub: TestHub, spoke: string, path: string, select: string): Promise<void> {
  const bytes = await parquet(select);
  const arrivals = [{ path, sha256: sha256(bytes), size: bytes.length, content: { bytes } }];
  await hub.node.committer.commit({ spoke, route: "link", arrivals });
  await indexed(hub);
}

/** A page waits only briefly for new files, and a query for as long as it takes. */
export const indexed = (hub: TestHub): Promise<unknown> => hub.call("POST", "/api/v1/query", { sql: "SHOW TABLES" });

/** Waits until the page shows an outcome, and no longer a query that runs. */
export async function settled(page: Page): Promise<void> {
  await page.locator("#result:not(:has(.waiting)) > :is(.card, .notice, .failure)").first().waitFor();
}

export async function openQuery(page: Page, query = ""): Promise<void> {
  await page.goto(`/console/query${query}`);
  await page.locator(".editor").waitFor();
}

export async function runSql(page: Page, sql: string): Promise<void> {
  await page.getByRole("textbox", { name: "SQL" }).fill(sql);
  await page.keyboard.press("Control+Enter");
  await settled(page);
}
