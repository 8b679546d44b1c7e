import path from "node:path";
import YAML from "yaml";

export interface NamedFile {
  /** As written, without a leading `./`. */
  name: string;
  isScript: boolean;
  scalar: YAML.Scalar;
}

/** By step, the option that names a file. The first two can also be given as the step's whole value. */
const fileOptions: Record<string, string> = { script: "file", read_files: "glob", read_modbus: "map" };

/** The scripts, tables and register maps that a pipeline's steps name. */
export function namedFiles(document: YAML.Document): NamedFile[] {
  const found: NamedFile[] = [];
  YAML.visit(document, {
    Pair(_, { key, value }, ancestors) {
      const step = String(key);
      const isInSteps = ancestors.some((one) => YAML.isPair(one) && String(one.key) === "steps");
      if (!isInSteps || !Object.hasOwn(fileOptions, step)) return undefined;
      const scalar = YAML.isMap(value) ? value.get(fileOptions[step], true) : step !== "read_modbus" && value;
      if (YAML.isScalar(scalar) && typeof scalar.value === "string") {
        found.push({ name: path.posix.normalize(scalar.value), isScript: step === "script", scalar });
      }
      return YAML.visit.SKIP;
    },
  });
  return found;
}
