import { text } from "node:stream/consumers";

let taken: string | undefined;

/** All of standard input, for an argument of `-`. */
export async function standardInput(): Promise<string> {
  taken = await text(process.stdin);
  return taken;
}

/** What a command that starts again must be given again. */
export const takenInput = (): string | undefined => taken;
