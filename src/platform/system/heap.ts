import v8 from "node:v8";

/** V8 sizes its heap for a workstation. This keeps a spoke's daemon about 15 MB smaller. */
export function keepHeapSmall(): void {
  v8.setFlagsFromString("--optimize-for-size");
  v8.setFlagsFromString("--semi-space-growth-factor=1");
  // Optimizing the HTTP client's wasm parser takes 35 MB for a moment, and up to 10 MB of that is never given back.
  v8.setFlagsFromString("--no-wasm-tier-up --no-wasm-dynamic-tiering");
}

export function spendMemoryOnSpeed(): void {
  v8.setFlagsFromString("--no-optimize-for-size");
  v8.setFlagsFromString("--semi-space-growth-factor=2");
  v8.setFlagsFromString("--wasm-tier-up --wasm-dynamic-tiering");
}
