import { bufferPart } from "../../src/live/module.js";
import { defineModule } from "../../src/platform/module.js";
import type { SpokeNode } from "../node.js";
import type { Page } from "./page.js";

/** One page of status for whoever stands beside the device. It loads with the first visit, to keep the daemon small. */
export const statusPage = defineModule({
  name: "page",
  needs: { buffer: bufferPart },
  open(node: SpokeNode, _, { buffer }) {
    let page: Promise<Page> | undefined;
    node.api.app.on("GET", ["/", "/assets/:name"], async (c) => {
      page ??= import("./page.js").then(({ openPage }) => openPage(node, () => buffer.opened()?.pulses ?? new Map()));
      return (await page).app.fetch(c.req.raw, c.env);
    });
    return { close: async () => (await page)?.close() };
  },
});
