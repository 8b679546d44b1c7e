import v8 from "node:v8";

const burstMs = 10_000;
let isSmall = false;
let burst: NodeJS.Timeout | undefined;

/** V8 sizes its heap for a workstation. This keeps a spoke's daemon about 15 MB smaller. */
export function keepHeapSmall(): void {
  isSmall = true;
  v8.setFlagsFromString("--optimize-for-size");
  v8.setFlagsFromString("--semi-space-growth-factor=1");
  // Optimizing the HTTP client's wasm parser takes 35 MB for a moment, and up to 10 MB of that is never given back.
  v8.setFlagsFromString("--no-wasm-tier-up --no-wasm-dynamic-tiering");
}

export function spendMemoryOnSpeed(): void {
  isSmall = false;
  v8.setFlagsFromString("--no-optimize-for-size");
  v8.setFlagsFromString("--semi-space-growth-factor=2");
  v8.setFlagsFromString("--wasm-tier-up --wasm-dynamic-tiering");
}

/** While it saves memory, V8 throws a parser's compiled code away at each full collection. This stops that for a while. */
export function expectBurst(): void {
  if (!isSmall) return;
  if (burst) return void burst.refresh();
  v8.setFlagsFromString("--no-optimize-for-size");
  burst = setTimeout(() => {
    burst = undefined;
    if (isSmall) keepHeapSmall();
  }, burstMs).unref();
}
