import type { Module } from "../../src/platform/module.js";
import type { SpokeNode } from "../node.js";
import type { pageApp } from "./page.js";

/** One page of status for whoever stands beside the device. It loads with the first visit, to keep the daemon small. */
export const statusPage: Module<SpokeNode> = {
  name: "page",
  open(node) {
    let app: Promise<ReturnType<typeof pageApp>> | undefined;
    node.api.app.on("GET", ["/", "/assets/:name"], async (c) => {
      app ??= import("./page.js").then((page) => page.pageApp(node));
      return (await app).fetch(c.req.raw, c.env);
    });
    return {};
  },
};
