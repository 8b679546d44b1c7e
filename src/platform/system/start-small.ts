import { keepHeapSmall } from "./heap.js";

// A heap that has grown while loading does not shrink again, so main.ts imports this before anything else.
if (process.argv.includes("serve")) keepHeapSmall();
