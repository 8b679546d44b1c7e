import { createCipheriv, hash } from "node:crypto";

/** Seeded randomness: the keystream of AES-CTR, which is the same on every machine. */
export class Dice {
  readonly #stream: ReturnType<typeof createCipheriv>;
  #pool = Buffer.alloc(0);

  constructor(seed: string | number) {
    this.#stream = createCipheriv("aes-256-ctr", hash("sha256", String(seed), "buffer"), Buffer.alloc(16));
  }

  readonly bytes = (count: number): Buffer => {
    if (this.#pool.length < count) this.#pool = this.#stream.update(Buffer.alloc(Math.max(count, 4096)));
    const bytes = Buffer.from(this.#pool.subarray(0, count));
    this.#pool = this.#pool.subarray(count);
    return bytes;
  };

  /** From 0 to just under 1. */
  fraction(): number {
    return this.bytes(4).readUInt32LE() / 2 ** 32;
  }

  /** Both ends count. */
  between(least: number, most: number): number {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  /** From 1 to `most`, with each order of magnitude as likely as the next. */
  magnitude(most: number): number {
    return Math.round(most ** this.fraction());
  }

  chance(probability: number): boolean {
    return this.fraction() < probability;
  }

  pick<T>(choices: readonly [T, ...T[]]): T;
  pick<T>(choices: readonly T[]): T | undefined;
  pick<T>(choices: readonly T[]): T | undefined {
    return choices[this.between(0, choices.length - 1)];
  }

  weighted<T extends { weight: number }>(choices: readonly T[]): T {
    let left = this.fraction() * choices.reduce((sum, { weight }) => sum + weight, 0);
    for (const choice of choices) {
      left -= choice.weight;
      if (left < 0) return choice;
    }
    throw new Error("There is nothing to choose from.");
  }
}
