#!/usr/bin/env node
import "./platform/system/start-small.js";
import { codeOf } from "../protocol/fault.js";
import { runCommand } from "./program.js";

// A reader such as `head` may leave early.
process.stdout.on("error", (error) => {
  if (codeOf(error) !== "EPIPE") throw error;
  process.exit();
});

await runCommand(process.argv.slice(2));
