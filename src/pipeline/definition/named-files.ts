import path from "node:path";
import picomatch from "picomatch";
import YAML from "yaml";
import { paramDeclarations } from "./file-schema.js";

export interface NamedFile {
  /** A path or a glob, with its parameters' defaults in it, and without a leading `./`. */
  name: string;
  /** The index of its step, or of the step that it is inside. */
  step: number;
  isScript: boolean;
  scalar: YAML.Scalar;
}

/** By step, the option that names a file. The first two can also be given as the step's whole value. */
const fileOptions: Record<string, string> = { script: "file", read_files: "glob", read_modbus: "map" };

/** The scripts, tables and register maps that a pipeline's steps name. */
export function namedFiles(document: YAML.Document): NamedFile[] {
  const found: NamedFile[] = [];
  const params = document.get("params");
  const declared = (YAML.isMap(params) && paramDeclarations.safeParse(params.toJSON()).data) || {};
  const filled = (text: string): string =>
    text.replace(/(?<!\$)\$\{\s*params\.([\w-]+)\s*\}/g, (all, name) => String(declared[name]?.default ?? all));
  YAML.visit(document, {
    Pair(_, { key, value }, ancestors) {
      const step = String(key);
      const isInSteps = ancestors.some((one) => YAML.isPair(one) && String(one.key) === "steps");
      if (!isInSteps || !Object.hasOwn(fileOptions, step)) return undefined;
      const scalar = YAML.isMap(value) ? value.get(fileOptions[step], true) : step !== "read_modbus" && value;
      if (YAML.isScalar(scalar) && typeof scalar.value === "string") {
        const steps = ancestors.find(YAML.isSeq);
        const at = steps?.items.indexOf(ancestors[ancestors.indexOf(steps) + 1]) ?? -1;
        found.push({ name: path.posix.normalize(filled(scalar.value)), step: at, isScript: step === "script", scalar });
      }
      return YAML.visit.SKIP;
    },
  });
  return found;
}

/** Those of `files` that a name stands for. As on a disk, one that has that very name goes before a glob. */
export function namedAmong<File extends { name: string }>({ name }: NamedFile, files: File[]): File[] {
  const same = files.filter((file) => file.name === name);
  if (same.length > 0 || !picomatch.scan(name).isGlob) return same;
  const matches = picomatch(name, { nocase: true });
  return files.filter((file) => matches(file.name));
}
