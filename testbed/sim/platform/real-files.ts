import fs from "node:fs";

/** Node's own file functions, from before the simulator replaced them. */
export const real = { ...fs };

/** Node's `rmSync` would call the replacements. */
export function removeTree(target: string): void {
  const stat = real.lstatSync(target, { throwIfNoEntry: false });
  if (stat?.isDirectory()) {
    for (const name of real.readdirSync(target)) removeTree(`${target}/${name}`);
    real.rmdirSync(target);
  } else if (stat) real.unlinkSync(target);
}
