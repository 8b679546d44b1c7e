/** Smaller ones are not worth it, and may be the pool that Node shares between them. */
const leastFreedBytes = Buffer.poolSize * 2;
let closedPort: InstanceType<typeof MessageChannel>["port1"] | undefined;

/** Frees all of the memory under a view now, where V8 would let dead buffers pile up to 64 MB. It must have no other user. */
export function free({ buffer }: ArrayBufferView): void {
  if (buffer.byteLength < leastFreedBytes) return;
  if (!closedPort) {
    closedPort = new MessageChannel().port1;
    closedPort.close();
  }
  closedPort.postMessage(null, [buffer as ArrayBuffer]);
}

/** For a stream's chunk, which may be a part of a buffer whose rest is still to be read. */
export function freeIfWhole(chunk: Uint8Array): void {
  if (chunk.length === chunk.buffer.byteLength) free(chunk);
}

/**
 * The first buffer that is freed, or that wasm memory outgrows, makes V8 compile all loops over typed arrays again.
 * This gets that over with before any is compiled.
 */
export const expectFreeing = (): void => free(new Uint8Array(leastFreedBytes));
