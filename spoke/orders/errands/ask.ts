import fs from "node:fs";
import path from "node:path";
import { sha256 } from "../../../protocol/crypto.js";
import { Fault, parseJsonOr } from "../../../protocol/fault.js";
import { type AskSubject, askOrder } from "../../../protocol/orders.js";
import { checkLines, examine } from "../../../src/node/doctor.js";
import { statusOf } from "../../../src/node/status.js";
import { redact } from "../../../src/pipeline/definition/plan.js";
import { stateFolder, workFolder } from "../../../src/platform/folders.js";
import { defineModule } from "../../../src/platform/module.js";
import { RecentLog } from "../../../src/platform/recent-log.js";
import { Wakeup } from "../../../src/platform/system/clock.js";
import { unlessAbsent, writeDurably } from "../../../src/platform/system/disk.js";
import type { SpokeNode } from "../../node.js";
import { fencePart } from "../deployed.js";
import { type Errand, errandsPart } from "./errand.js";

/** The log is written down after trouble, and no more often than this, which spares the flash. */
const saveEveryMs = 60_000;

/** The node's own secrets in any spelling, and whatever looks like another's. */
function withoutSecrets({ secrets }: SpokeNode, text: string): string {
  const hidden = secrets.values().map((value): [string, string] => [value, "***"]);
  return redact(text, hidden)
    .replace(/(:\/\/[^\s/:@"]*:)[^\s/"]+@/g, "$1***@")
    .replace(/\b(Bearer|Basic) [\w.~+/=-]{8,}/g, "$1 ***")
    .replace(/((?:key|token|secret|password|passwd|pwd|sig|signature)=)(?:'[^'\n]*'|[^\s&;"\\]+)/gi, "$1***")
    .replace(/((?:api_?key|token|secret|password)\\?": ?\\?")[^"\\]+/gi, "$1***");
}

async function answerTo(node: SpokeNode, subject: AskSubject): Promise<string> {
  if (subject === "logs") return node.recentLog.text;
  const lines = subject === "status" ? (await statusOf(node)).lines : (await examine(node)).checks.flatMap(checkLines);
  return `${lines.join("\n")}\n`;
}

/** Cut after the secrets are out, or half of one could stay. */
function bounded(text: string): Buffer {
  const [bytes, note] = [Buffer.from(text), "\n(The rest is left out.)\n"];
  if (bytes.length <= RecentLog.mostBytes) return bytes;
  return Buffer.from(bytes.subarray(0, RecentLog.mostBytes - note.length - 3).toString() + note);
}

const askErrand = (node: SpokeNode): Errand => ({
  kind: "ask",
  needs: "logs",
  async perform({ text, serial }, { settle }) {
    const { disk, random } = node.system;
    const unknown = (): Fault => new Fault("usage", "bad_order", "It does not know what was asked for.", "");
    const subject = parseJsonOr(askOrder, text, unknown).for;
    const bytes = bounded(withoutSecrets(node, await answerTo(node, subject)));
    const file = path.join(workFolder(node.dir), `answer-${subject}`);
    await writeDurably(disk, file, bytes);
    const artifact = `answers/${subject}-${serial}-${random(4).toString("hex")}.txt`;
    await node.commit({
      files: [{ file, path: artifact, sha256: sha256(bytes), size: bytes.length, priority: "urgent" }],
      // A spoke that is out of room is the one most worth asking.
      admitted: true,
      alongside: (trx) => settle({ outcome: "applied", detail: artifact, result: { artifact } }, trx),
    });
  },
});

/** Answers the hub's `ask`. Where that is allowed, the recent log outlasts a restart. */
export const answering = defineModule({
  name: "ask",
  needs: { errands: errandsPart, fence: fencePart },
  async open(node: SpokeNode, _settings, { errands, fence }) {
    errands.add(askErrand(node));
    if (fence.objection("logs")) return {};
    const { recentLog, system } = node;
    const file = path.join(stateFolder(node.dir), "recent.log");
    // A command shows no log, and keeps one all the same.
    node.log.level = node.settings.log.level;
    let saved = (await unlessAbsent(fs.promises.readFile(file, "utf8"))) ?? "";
    recentLog.restore(saved);
    const trouble = new Wakeup(system.clock);
    recentLog.onTrouble = () => trouble.wake();
    async function save(): Promise<void> {
      if (recentLog.text === saved) return;
      saved = recentLog.text;
      await writeDurably(system.disk, file, withoutSecrets(node, saved), 0o600);
    }
    return {
      async run(signal) {
        while (await trouble.wait(Number.POSITIVE_INFINITY, signal)) {
          await save().catch(() => {});
          await system.clock.sleep(saveEveryMs, signal);
        }
      },
      close: () => save().catch(() => {}),
    };
  },
});
