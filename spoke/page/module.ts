import { bufferPart } from "../../src/live/module.js";
import { defineModule } from "../../src/platform/module.js";
import type { SpokeNode } from "../node.js";
import type { pageApp } from "./page.js";

/** One page of status for whoever stands beside the device. It loads with the first visit, to keep the daemon small. */
export const statusPage = defineModule({
  name: "page",
  needs: { buffer: bufferPart },
  open(node: SpokeNode, _, { buffer }) {
    let app: Promise<ReturnType<typeof pageApp>> | undefined;
    node.api.app.on("GET", ["/", "/assets/:name"], async (c) => {
      app ??= import("./page.js").then((page) => page.pageApp(node, () => buffer.opened()?.pulses ?? new Map()));
      return (await app).fetch(c.req.raw, c.env);
    });
    return {};
  },
});
