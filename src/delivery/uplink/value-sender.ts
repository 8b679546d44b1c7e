import path from "node:path";
import { z } from "zod";
import { isParcelPath } from "../../../protocol/parcel.js";
import { type Receipt, recipeRefused } from "../../../protocol/receipt.js";
import type { Recipe } from "../../../protocol/values/recipe.js";
import type { ArtifactRecipes } from "../artifact-recipes.js";
import type { Delivery } from "../delivery.js";
import { Fact } from "../fact.js";
import type { Part } from "../files.js";

const fallbacks = z.object({ artifacts: z.number(), bytes: z.number(), at: z.number(), reason: z.string() });
/** Readings that had to go as bytes, which cost several times as much: how many, and the last time and cause. */
export type Fallbacks = z.infer<typeof fallbacks>;
const fallbacksFact = new Fact("sent_as_bytes", fallbacks);

/** Files of this size together give about 15 kB of values, which is the most that a cut then loses. More saves nothing. */
const groupBytes = 128 << 10;
/** A fallback is no longer news after this long. */
const toldForMs = 30 * 86_400_000;

/** Small files of one folder tree together, and each large one alone. */
function groupsOf(parts: Part[]): Part[][] {
  const [groups, open] = [[] as Part[][], new Map<string, { parts: Part[]; bytes: number }>()];
  for (const part of parts) {
    const table = part.row.path.split("/", 2).join("/");
    let group = open.get(table);
    if (!group || group.bytes + part.length > groupBytes) {
      group = { parts: [], bytes: 0 };
      open.set(table, group);
      groups.push(group.parts);
    }
    group.parts.push(part);
    group.bytes += part.length;
  }
  // In the order of their rows, so that each file's values follow from the last one's.
  return groups.map((group) => group.sort((a, b) => a.row.seq - b.row.seq));
}

/** Chooses the artifacts that go as values, and keeps count of those that had to go as bytes after all. */
export class ValueSender {
  #recipes?: ArtifactRecipes;
  /** Entries whose recipes the hub refused. */
  readonly #refused = new Set<number>();

  constructor(private readonly delivery: Delivery) {}

  /** A file that this node's own writers may have made. */
  static mayHaveRecipe({ path: name, generated }: Pick<Part["row"], "path" | "generated">): boolean {
    return generated === 1 && (path.extname(name) === ".parquet" || isParcelPath(name));
  }

  /** Recipes for as many of the parts as can have one. */
  async *recipesFor(parts: Part[], writers: number[]): AsyncGenerator<{ recipe: Recipe; parts: Part[] }> {
    const { files } = this.delivery;
    const whole = parts.filter(({ row, length }) => length === row.size && ValueSender.mayHaveRecipe(row));
    for (const group of groupsOf(whole.filter(({ row }) => !this.#refused.has(row.seq)))) {
      const stored = [];
      for (const part of group) {
        if (await files.isIntact(part.row))
          stored.push({
            part,
            file: files.fileOf(part.row.path),
            size: part.length,
            isParcel: isParcelPath(part.row.path),
          });
      }
      const { ArtifactRecipes } = await import("../artifact-recipes.js");
      this.#recipes ??= new ArtifactRecipes(this.delivery.node);
      const { recipes, plain } = await this.#recipes.make(stored, writers);
      const lacksWriter = ArtifactRecipes.writers.some((writer) => !writers.includes(writer));
      for (const { file, reason } of plain) {
        if (reason === "different") await this.#note(file.part, "Its values do not give the same file again.");
        if (reason === "foreign" && lacksWriter)
          await this.#note(file.part, "The hub lacks its writer. Upgrade the hub.");
      }
      for (const { recipe, files: coded } of recipes) yield { recipe, parts: coded.map(({ part }) => part) };
    }
  }

  /** Whether a whole artifact's recipe takes no more than `bytes`. */
  async fits(row: Part["row"], bytes: number, writers: number[]): Promise<boolean> {
    // A larger one would be cut into slices again.
    if (row.size > 16 << 20) return false;
    for await (const { recipe } of this.recipesFor([{ row, offset: 0, length: row.size }], writers)) {
      return recipe.schema.length + recipe.values.length <= bytes;
    }
    return false;
  }

  async answered(parts: Part[], { refused }: Receipt): Promise<void> {
    for (const { seq, code, message } of refused) {
      const part = code === recipeRefused && parts.find(({ row }) => row.seq === seq);
      if (!part) continue;
      this.#refused.add(seq);
      await this.#note(part, message);
    }
  }

  async fallbacks(): Promise<Fallbacks | undefined> {
    const { db, system } = this.delivery.node;
    const all = await fallbacksFact.read(db);
    return all && system.clock.now() - all.at < toldForMs ? all : undefined;
  }

  /** Ends the process that codes large files, if there is one. */
  async rest(): Promise<void> {
    const recipes = this.#recipes;
    this.#recipes = undefined;
    await recipes?.close();
  }

  async #note({ row }: Part, reason: string): Promise<void> {
    const { db, log, system } = this.delivery.node;
    log.warn({ path: row.path, reason }, "an artifact goes as bytes, not as values");
    const { artifacts = 0, bytes = 0 } = (await this.fallbacks()) ?? {};
    await fallbacksFact.write(db, {
      artifacts: artifacts + 1,
      bytes: bytes + row.size,
      at: system.clock.now(),
      reason,
    });
  }
}
