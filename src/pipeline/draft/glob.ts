// A glob for the files that are like a sample, and for no others.
import path from "node:path";
import picomatch from "picomatch";
import { type Listed, listFiles, liveName } from "../files/list.js";

const literal = (text: string): string => text.replace(/[*?[\]{}()!+@|\\]/g, "\\$&");
const digits = "+([0-9])";

/** Globs for a name, from the widest: all its numbers vary, then only its dates, then only its last number. */
export function globsOfName(name: string): string[] {
  const [, stem = "", extension = ""] = /^(.*?)((?:\.[a-z]\w*)*)$/i.exec(name) ?? [];
  const varying = [/\d+/g, /\d{4}[\d_T:-]*\d|\d{4,}/g, /\d+(?=\D*$)/g].map((numbers) =>
    literal(stem).replace(numbers, (found) => found.replace(/\d+/g, digits)),
  );
  return [...new Set([...varying, literal(stem)])].map((glob) => glob + literal(extension));
}

/** `isAlike` says whether another file has the sample's columns. */
export async function chooseGlob(file: string, isAlike: (other: string) => Promise<boolean>): Promise<string> {
  const name = path.basename(file.endsWith(".gz") ? file : liveName(file));
  const verdicts = new Map([[file, true]]);
  const allAlike = async (files: Listed[]): Promise<boolean> => {
    // The oldest and the newest stand for a large folder.
    for (const { path: other, size } of files.length > 30 ? [...files.slice(0, 15), ...files.slice(-15)] : files) {
      if (!verdicts.has(other)) verdicts.set(other, size === 0 || (await isAlike(other)));
      if (!verdicts.get(other)) return false;
    }
    return true;
  };
  for (const one of globsOfName(name).slice(0, -1)) {
    const glob = path.join(literal(path.dirname(file)), one);
    if (picomatch.scan(glob).isGlob && (await allAlike(await listFiles(glob, "/", true)))) return glob;
  }
  return path.join(path.dirname(file), name);
}
