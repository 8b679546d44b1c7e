import YAML from "yaml";
import { z } from "zod";
import { suggestion } from "../../platform/text/suggest.js";
import { oddSpaceProblem, parseYaml } from "../../platform/text/yaml.js";
import type { Problem } from "./plan.js";

export type Path = PropertyKey[];

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Every key that a schema takes at any depth, to suggest in place of a misspelled one. */
function keysOf(schema: z.ZodType): string[] {
  const keys: string[] = [];
  const override = ({ jsonSchema }: { jsonSchema: { properties?: object } }): void => {
    keys.push(...Object.keys(jsonSchema.properties ?? {}));
  };
  z.toJSONSchema(schema, { io: "input", unrepresentable: "any", override });
  return keys;
}

/** A pipeline file's YAML, and the problems found in it, each at its line. */
export class SourceText {
  readonly problems: Problem[] = [];
  readonly value: unknown;
  readonly #lines = new YAML.LineCounter();
  readonly #reported = new Set<string>();
  readonly #document: YAML.Document;

  constructor(
    private readonly file: string,
    text: string,
  ) {
    this.#document = parseYaml(text, { lineCounter: this.#lines, prettyErrors: false });
    const [first] = this.#document.errors;
    if (first?.message === oddSpaceProblem) {
      this.#add(first.pos[0], `${oddSpaceProblem}.`, "Replace it with a plain space.");
      return;
    }
    for (const { pos, message } of this.#document.errors) {
      this.#add(pos[0], `${message}.`, "Check the indentation, and quote text that starts with * or holds a colon.");
    }
    YAML.visit(this.#document, {
      // `007` and 64-bit integers keep their digits.
      Scalar: (_, node) => {
        const { value, source = "" } = node;
        if (typeof value === "number" && /^-?\d+$/.test(source) && String(value) !== source) node.value = source;
      },
      Alias: (_, node) => {
        if (!node.resolve(this.#document))
          this.#add(node.range?.[0] ?? 0, "Text that starts with * is an alias in YAML.", "Put it in quotes.");
      },
    });
    try {
      if (this.problems.length === 0) this.value = this.#document.toJS();
    } catch {
      this.#add(0, "Its aliases expand too far.", "Write the repeated parts out.");
    }
  }

  /** Reports at the deepest part of `path` that the file has. */
  report(path: Path, message: string, remedy = ""): void {
    this.#reported.add(path.join("/"));
    this.#add(this.#offsetOf(path), message, remedy.trim());
  }

  lineOf(path: Path): number {
    return this.#lines.linePos(this.#offsetOf(path)).line;
  }

  #offsetOf(path: Path): number {
    let node: unknown = this.#document.contents;
    let offset = 0;
    for (const key of path) {
      const pair = YAML.isMap(node) ? node.items.find((item) => String(item.key) === String(key)) : undefined;
      node = pair ? pair.value : YAML.isSeq(node) ? node.items[Number(key)] : undefined;
      const at = pair?.key ?? node;
      if (YAML.isNode(at)) offset = at.range?.[0] ?? offset;
    }
    return offset;
  }

  /** Parses the value found at `path`, reporting each issue. */
  parse<T>(schema: z.ZodType<T>, value: unknown, path: Path, otherKeys: string[] = []): T | undefined {
    const result = schema.safeParse(value, {
      error: (issue) => (issue.input === undefined ? "is missing" : undefined),
    });
    const visit = (issue: z.core.$ZodIssue, base: Path): void => {
      const at = [...base, ...issue.path];
      const subject = at.slice(at[0] === "steps" ? 2 : 0).join(".");
      const fitting =
        issue.code === "invalid_union" &&
        issue.errors.find((issues) =>
          issues.some((inner) => inner.path.length > 0 || !/^invalid_(type|union)$/.test(inner.code)),
        );
      if (fitting) for (const inner of fitting) visit(inner, at);
      else if (issue.code === "unrecognized_keys") {
        for (const key of issue.keys) {
          const hint = suggestion(
            key,
            [...keysOf(schema), ...otherKeys].filter((other) => other !== key),
          );
          this.report([...at, key], `${subject || "A pipeline"} has no setting ${key}.`, hint || "Remove it.");
        }
      } else {
        // A reference that could not be resolved has been reported already.
        if (this.#reported.has(at.join("/"))) return;
        const message = issue.message
          .replace(/^Invalid (input|option): expected/, "must be")
          .replace("Invalid input", "has the wrong form");
        this.report(
          at,
          `${subject}${/^[a-z]/.test(message) ? "" : ":"} ${message}.`,
          at[0] === "steps" ? "See docs/reference/steps.md." : "See docs/tasks/pipelines.md.",
        );
      }
    };
    for (const issue of result.error?.issues ?? []) visit(issue, path);
    return result.data;
  }

  #add(offset: number, message: string, remedy: string): void {
    const { line, col } = this.#lines.linePos(offset);
    this.problems.push({ file: this.file, line: Math.max(1, line), column: Math.max(1, col), message, remedy });
  }
}
