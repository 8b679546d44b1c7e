import { z } from "zod";
import { rerunAsked, rerunVerdict, rerunVerdictsTopic } from "../../protocol/reruns.js";
import { runsPart } from "../../src/pipeline/module.js";
import { defineModule } from "../../src/platform/module.js";
import type { SpokeNode } from "../node.js";
import { deployedPart, fencePart, versionOf } from "../orders/deployed.js";
import { errandsPart } from "../orders/errands/errand.js";
import { findRerun, type Rerun } from "./ending.js";
import { rerunErrand } from "./errand.js";
import { rerun } from "./reruns.js";
import { createRerunTables } from "./schema.js";
import { suspendRejects, takeVerdicts, wantsVerdicts } from "./verdicts.js";

/** Reads again what earlier runs read. Only the hub decides whether the new rows take the place of the old. */
export const rerunning = defineModule({
  name: "reruns",
  migrations: [createRerunTables],
  needs: { runs: runsPart, deployed: deployedPart, fence: fencePart, errands: errandsPart },
  open(node: SpokeNode, _settings, { runs, deployed, fence, errands }) {
    errands.add(rerunErrand(node, runs, fence, deployed.texts));
    runs.attempts.set("rerun", async (job, signal) => {
      const { RerunAttempt } = await import("./attempt.js");
      const asked = (await findRerun(node.db, { job: job.id })) as Rerun;
      await new RerunAttempt(node, runs, job, asked, (plan) => versionOf(deployed, plan)).perform(signal);
    });

    node.delivery.notices.on(
      rerunVerdictsTopic,
      z.array(rerunVerdict),
      (verdicts) =>
        node.db.transaction().execute(async (trx) => {
          await takeVerdicts(trx, verdicts);
          await suspendRejects(trx, runs.quarantine);
        }),
      () => wantsVerdicts(node.db),
    );

    const summary = "Reads again what a pipeline's runs read, and proposes the rows to the hub.";
    node.api.post("/api/v1/reruns", { summary, access: "admin", body: rerunAsked({}) }, async ({ body }) => {
      const id = node.system.random(8).toString("hex");
      return { id, pipeline: body.pipeline, ...(await rerun(node, runs, { id, ...body }, false)) };
    });
    return {};
  },
});
