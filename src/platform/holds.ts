import type { Hold } from "../../protocol/declaration.js";
import type { Service } from "./service.js";
import type { Clock } from "./system/clock.js";

/** All that some services hold back of these tables, or of any. Moments are by the node's own clock. */
export async function holdsOf(services: readonly Service[], tables?: string[]): Promise<Hold[]> {
  const holds: Hold[] = [];
  for (const service of services) holds.push(...((await service.holds?.(tables)) ?? []));
  return holds.filter((hold) => bearsOn(hold, tables));
}

export const bearsOn = (hold: Pick<Hold, "tables">, tables: string[] | undefined): boolean =>
  !tables ||
  !hold.tables ||
  hold.tables.some((own) => tables.some((table) => table.toLowerCase() === own.toLowerCase()));

/** Holds are asked for with every request. This keeps a look that has grown slow to a small share of a core. */
export class SparingLook<T> {
  #last?: { value: T; staleAt: number };

  constructor(
    private readonly clock: Clock,
    private readonly look: () => Promise<T>,
  ) {}

  async get(): Promise<T> {
    const startedAt = this.clock.elapsed();
    if (this.#last && startedAt < this.#last.staleAt) return this.#last.value;
    const value = await this.look();
    const tookMs = this.clock.elapsed() - startedAt;
    this.#last = { value, staleAt: tookMs < 50 ? 0 : startedAt + tookMs * 100 };
    return value;
  }
}
