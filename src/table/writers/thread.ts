import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { built } from "../../platform/package.js";
import { Mutex } from "../../platform/system/mutex.js";
import type { LargeFile } from "./large-encoder.js";

const mutex = new Mutex();
let worker: Worker | undefined;

/** Encodes a file on the one other thread that a process has for this. A failure ends the thread. */
export function encodeBeside(file: LargeFile): Promise<Uint8Array> {
  return mutex.run(async () => {
    worker ??= new Worker(built("src/table/writers/thread-main.js"));
    worker.ref();
    try {
      // A small stream may lie in memory that it shares.
      const isOwn = file.stream.length === file.stream.buffer.byteLength;
      worker.postMessage(file, isOwn ? [file.stream.buffer as ArrayBuffer] : []);
      const [bytes] = await once(worker, "message");
      worker.unref();
      return bytes;
    } catch (error) {
      void worker.terminate();
      worker = undefined;
      throw error;
    }
  });
}
