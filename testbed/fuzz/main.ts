import { Argument, Command } from "commander";
import { fuzz } from "./fuzz.js";
import { targets } from "./targets.js";

const all = await targets();
const program = new Command("fuzz")
  .description("Feeds each parser changed inputs. It may refuse them, and nothing else.")
  .addArgument(new Argument("[parsers...]").choices(Object.keys(all)))
  .option("--seed <n>", "for the changes", Number, 1)
  .option("--count <n>", "inputs for each parser", Number, 100_000)
  .parse();
const { seed, count } = program.opts<{ seed: number; count: number }>();

for (const [name, target] of Object.entries(all)) {
  if (program.args.length > 0 && !program.args.includes(name)) continue;
  console.log(`${name}: ${await fuzz(target, seed, count)} of ${count} read, the others refused`);
}
