// Which parts of earlier runs a rerun takes, and which of them stand or fall together.
import type { RerunRequest } from "../../protocol/reruns.js";
import type { Read } from "../../src/pipeline/step.js";
import type { State } from "../../src/platform/state/state.js";
import type { Hashes } from "./memories.js";
import { type Inputs, type Obstacle, whole } from "./parts.js";
import { type PartRow, rerunTables } from "./schema.js";

/** Consecutive parts whose rows are replaced together or not at all. */
export interface Block {
  first: number;
  last: number;
  /** How many parts it stands for. */
  count: number;
  isAsked: boolean;
  /** What the steps remembered before it. Unset if it is all backfills. */
  memory?: Hashes;
  obstacle?: Obstacle;
}

/** One run of the pipeline over what one part read, or several that continue each other. */
export interface Pass {
  seq: number;
  at: number;
  inputs: Inputs;
  isBackfill: boolean;
  reads: Read[];
}

/** All of a pipeline's blocks, oldest first. */
export async function blocksOf(db: State, { pipeline, of_version, since }: RerunRequest): Promise<Block[]> {
  const parts = await rerunTables(db)
    .selectFrom("run_parts")
    .select(["seq", "at", "versions", "inputs", "memory", "bound_to", "obstacle", "count"])
    .where("pipeline", "=", pipeline)
    .orderBy("seq")
    .execute();
  const reset = parts.findLast(({ inputs }) => (JSON.parse(inputs) as Inputs).reset)?.seq ?? 0;
  const blocks: Block[] = [];
  for (const [index, { seq, at, versions, memory, bound_to, obstacle, count }] of parts.entries()) {
    const isSince = at >= (since ?? at) || (obstacle !== null && (parts[index + 1]?.at ?? Infinity) > (since ?? 0));
    let block: Block = {
      ...{ first: seq, last: seq, count, memory: memory === null ? undefined : JSON.parse(memory) },
      isAsked: isSince && (of_version === undefined || JSON.parse(versions).includes(of_version)),
      obstacle: obstacle === null ? undefined : JSON.parse(obstacle),
    };
    if (seq < reset) block.obstacle ??= whole(pipeline, "`run --reset` has read their sources once more since");
    // A reset numbers its files anew, so nothing after it belongs with what came before.
    const reach = Math.max(bound_to ?? seq, seq >= reset ? reset : 0);
    for (let before = blocks.at(-1); before && before.last >= reach; before = blocks.at(-1)) {
      blocks.pop();
      block = {
        ...{ first: before.first, last: seq, count: before.count + block.count },
        ...{ isAsked: before.isAsked || block.isAsked, memory: before.memory ?? block.memory },
        obstacle: before.obstacle ?? block.obstacle,
      };
    }
    blocks.push(block);
  }
  return blocks;
}

export function partsIn(db: State, pipeline: string, { first, last }: Block): Promise<PartRow[]> {
  return rerunTables(db)
    .selectFrom("run_parts")
    .selectAll()
    .where("pipeline", "=", pipeline)
    .where((row) => row.between("seq", first, last))
    .orderBy("seq")
    .execute();
}

const nameOf = ({ step, key }: Read): string => `${step} ${key}`;

/** Each stretch of a source is in just one of them, also where `--reprocess` had read it twice. */
export function passesOf(parts: PartRow[]): Pass[] {
  const passes: Pass[] = [];
  const readers = new Map<string, Pass[]>();
  for (const { seq, at, inputs, reads, memory } of parts) {
    const pass: Pass = { seq, at, inputs: JSON.parse(inputs), isBackfill: memory === null, reads: [] };
    passes.push(pass);
    for (const read of JSON.parse(reads) as Read[]) {
      const name = nameOf(read);
      // A backfill numbers its files for itself.
      const earlier = pass.isBackfill && read.kind === "read_files" ? [] : (readers.get(name) ?? []);
      if (read.relation === "restarts")
        for (const one of earlier.splice(0)) one.reads = one.reads.filter((other) => nameOf(other) !== name);
      const taker = (read.relation === "continues" && earlier.at(-1)) || pass;
      taker.reads.push(read);
      if (earlier.at(-1) !== taker) earlier.push(taker);
      if (!pass.isBackfill || read.kind !== "read_files") readers.set(name, earlier);
    }
  }
  return passes;
}
