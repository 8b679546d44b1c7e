// The entry point of the thread that encodes large files.
import { parentPort } from "node:worker_threads";
import { encodeLarge, type LargeFile } from "./large-encoder.js";

parentPort?.on("message", (file: LargeFile) => {
  const bytes = encodeLarge(file);
  parentPort?.postMessage(bytes, [bytes.buffer as ArrayBuffer]);
});
