const leastBytes = 16 * 1024;
const mostKeptBytes = 2 ** 20;
const mostKept = 8;

/** Memory for bodies, used again. V8 frees a buffer that has waited for an fsync only in a full collection. */
export class Spares {
  /** An idle node gives them back. */
  #kept?: WeakRef<Buffer[]>;

  /** `use` gets all the chunks end to end, and must keep no part of them. */
  async joined<T>(chunks: AsyncIterable<Buffer>, use: (bytes: Buffer) => Promise<T>): Promise<T> {
    const kept = this.#kept?.deref() ?? [];
    this.#kept = new WeakRef(kept);
    let space = kept.pop() ?? Buffer.allocUnsafeSlow(leastBytes);
    let length = 0;
    for await (const chunk of chunks) {
      if (length + chunk.length > space.length) {
        const larger = Buffer.allocUnsafeSlow(Math.max(length + chunk.length, space.length * 2));
        space.copy(larger, 0, 0, length);
        space = larger;
      }
      length += chunk.copy(space, length);
    }
    const result = await use(space.subarray(0, length));
    if (space.length <= mostKeptBytes && kept.length < mostKept) kept.push(space);
    return result;
  }
}
