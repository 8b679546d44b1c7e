import v8 from "node:v8";

/** V8 sizes its heap for a workstation. This keeps a spoke's daemon about 15 MB smaller. */
export function keepHeapSmall(): void {
  v8.setFlagsFromString("--optimize-for-size");
  v8.setFlagsFromString("--semi-space-growth-factor=1");
}

export function spendMemoryOnSpeed(): void {
  v8.setFlagsFromString("--no-optimize-for-size");
  v8.setFlagsFromString("--semi-space-growth-factor=2");
}
