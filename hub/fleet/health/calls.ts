// Where alerts go, and how they read.

import { z } from "zod";
import { type Destination, destinationUrl, formatOf, mistakeIn } from "../../../src/platform/calls/destination.js";
import type { Notice } from "../../../src/platform/calls/notice.js";
import { CallQueue } from "../../../src/platform/calls/queue.js";
import { secretIn } from "../../../src/platform/settings/secret-variable.js";
import { formatTime } from "../../../src/platform/text/format.js";
import type { HubNode } from "../../receive/node.js";
import type { AlertSettings, Kind } from "./settings.js";

export const alertLine = { sender: "alerts", target: "webhook" };

/** Throws what is missing. Settings are changed one at a time, so they are not checked against each other until here. */
export function destinationOf({ secrets }: HubNode, { url: given, format, from, to }: AlertSettings): Destination {
  if (!given) throw new Error("alerts.url is not set");
  const name = secretIn(given);
  const url = name ? secrets.require(name) : given;
  if (!destinationUrl.safeParse(url).success) throw new Error(`the secret ${name} is not an HTTP or SMTP URL`);
  const destination = { url, format, from, to };
  const mistake = mistakeIn(destination);
  if (mistake) throw new Error(`alerts.${mistake.join(" ")}`);
  const form = formatOf(destination);
  if (form !== "mail")
    return { ...destination, secret: secrets[form === "json" ? "require" : "find"]("alerts_webhook") };
  const { username, password } = new URL(url);
  return { ...destination, password: username && !password ? secrets.require("alerts_password") : undefined };
}

const headlines: Record<Kind, string> = {
  fork: "forked ledger",
  gap: "missing data",
  silent: "silent",
  failed_run: "failed run",
  conflict: "conflict",
  held_back: "data held back",
  backlog: "growing backlog",
  problem: "problem",
  disk: "low on disk",
  budget: "link budget",
  clock: "wrong clock",
};

const alertCall = z.lazy(() =>
  z.union([
    z.object({ event: z.literal("test"), node: z.string(), message: z.string() }),
    z.object({
      ...{ event: z.enum(["failure", "recovery"]), node: z.string(), message: z.string() },
      ...{ kind: z.string(), severity: z.string(), spoke: z.string(), since: z.string() },
      ...{ labels: z.record(z.string(), z.string()), pipeline: z.string().optional(), remedy: z.string().optional() },
    }),
  ]),
);

function noticeOf(json: string): Notice {
  const call = alertCall.parse(JSON.parse(json));
  if (call.event === "test") return { title: `Test from hub ${call.node}`, lines: [call.message] };
  const { event, kind, severity, node, spoke, labels, pipeline, message, remedy, since } = call;
  const state = event === "recovery" ? "Ended" : severity === "failing" ? "Failing" : "Warning";
  const pairs = Object.entries(labels).map((pair) => pair.join("="));
  return {
    title: `${state}: ${spoke}, ${headlines[kind as Kind] ?? kind}${pipeline ? ` of ${pipeline}` : ""}`,
    lines: [
      message,
      ...(remedy ? [remedy] : []),
      ...(pairs.length > 0 ? [`Labels: ${pairs.join(", ")}`] : []),
      `Hub ${node} first saw this at ${formatTime(since)} UTC.`,
    ],
  };
}

export function alertCalls(node: HubNode, settings: AlertSettings): CallQueue {
  return new CallQueue(node, "alert", {
    destinationOf: async () => destinationOf(node, settings),
    noticeOf: async (json) => noticeOf(json),
  });
}
