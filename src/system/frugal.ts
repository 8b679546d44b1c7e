import v8 from "node:v8";

// V8 sizes its heap for a workstation. These keep a spoke about 15 MB smaller, and have it free a transfer's
// buffers as it goes. They work only if set before the heap grows, so main.ts imports this first.
v8.setFlagsFromString("--optimize-for-size");
v8.setFlagsFromString("--semi-space-growth-factor=1");

/** For a process that would rather be fast. */
export function spendMemoryOnSpeed(): void {
  v8.setFlagsFromString("--no-optimize-for-size");
  v8.setFlagsFromString("--semi-space-growth-factor=2");
}
