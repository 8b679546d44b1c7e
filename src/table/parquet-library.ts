import { createRequire } from "node:module";

/** It loads on first use, since it takes 14 MB that a process which writes only small files need not spend. */
export const parquetLibrary = (): typeof import("parquet-wasm/node") =>
  createRequire(import.meta.url)("parquet-wasm/node");
