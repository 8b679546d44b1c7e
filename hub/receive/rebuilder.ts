import fs from "node:fs/promises";
import { frameLimits, valuesUpload } from "../../protocol/compact/frames.js";
import { Fault } from "../../protocol/fault.js";
import { badPack, type Member, type RecipeHeader } from "../../protocol/pack.js";
import { badRecipe } from "../../protocol/values/coder.js";
import { recipeLimits, writerIds } from "../../protocol/values/recipe.js";
import { ArtifactRecipes } from "../../src/delivery/artifact-recipes.js";
import { collect } from "../../src/platform/http/body.js";
import { ticks } from "../../src/platform/system/clock.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import { release, type Staging } from "../store/store.js";
import type { HubNode } from "./node.js";
import { admitUpload } from "./room.js";

/** Recipes whose files are larger than this take turns, which bounds the hub's memory however many spokes send them. */
const aloneBytes = 1 << 20;

/** Makes artifacts from the recipes in packs. */
export class Rebuilder {
  readonly writers = [...ArtifactRecipes.writers];
  readonly #recipes: ArtifactRecipes;
  readonly #large = new Mutex();

  constructor(private readonly node: HubNode) {
    this.#recipes = new ArtifactRecipes(node);
  }

  /** Reads a recipe, and gives `take` its files, which have these `sizes`, or the reason why there are none. */
  async rebuild(
    spoke: string,
    member: Member & RecipeHeader,
    sizes: number[],
    take: (files: Uint8Array[] | Fault) => Promise<void>,
    onWork?: () => void,
  ): Promise<void> {
    const { writer, schema, size } = member;
    const total = sizes.reduce((sum, one) => sum + one, 0);
    if (size > Math.min(total, recipeLimits[writerIds.large].fileBytes)) {
      throw badPack(`${member.name} is larger than its files`);
    }
    const content = member.hash
      ? await this.#stage(spoke, member, member.hash)
      : { bytes: await collect(member.body, frameLimits.groupValueBytes) };
    if (typeof content !== "object") return take(badRecipe("its values are damaged or incomplete"));
    const work = async (): Promise<void> => {
      const values = "bytes" in content ? content.bytes : await fs.readFile(content.file);
      await take(await this.#recipes.rebuild({ writer, schema, values }, sizes).catch(Fault.from));
    };
    // The spoke hears of work, and so does not take a long rebuild for a dead link.
    const working = new AbortController();
    void this.#showWork(working.signal, onWork);
    let isDone = false;
    try {
      await (total > aloneBytes ? this.#large.run(work) : work());
      isDone = true;
    } finally {
      working.abort();
      await release(this.node.system.disk, content, isDone);
    }
  }

  close(): Promise<void> {
    return this.#recipes.close();
  }

  async #showWork(signal: AbortSignal, onWork?: () => void): Promise<void> {
    for await (const _ of ticks(this.node.system.clock, 1000, signal)) onWork?.();
  }

  /** Long values are kept like any upload, so that a cut loses none of them. */
  async #stage(
    spoke: string,
    { seqs, size, offset, body }: Member & RecipeHeader,
    hash: string,
  ): ReturnType<Staging["finish"]> {
    const upload = { spoke, ...valuesUpload(seqs[0] ?? 0, hash) };
    await admitUpload(this.node, upload, offset, size - offset);
    await this.node.store.staging.write(upload, offset, body);
    return this.node.store.staging.finish(upload, size);
  }
}
