import YAML from "yaml";

type Options = YAML.ParseOptions & YAML.DocumentOptions & YAML.SchemaOptions;

export const oddSpaceProblem = "There is a no-break space here, which looks like a space but is none to YAML";

/** A YAML file as people save it. A no-break space in its layout becomes its only error, since it causes the others. */
export function parseYaml(saved: string, options: Options = {}): YAML.Document {
  // YAML counts a lone CR as a line break, and the library does not.
  const text = saved.replace(/\r(?!\n)/g, "\n");
  const document = YAML.parseDocument(text, options);
  // Text that is copied from a web page or a chat has them.
  const odd = /^[ -]*(?:[\w.]+:)?[\u00a0\u2000-\u200b\u202f\u3000]/m.exec(text);
  if (!odd) return document;
  let inText = false;
  YAML.visit(document, {
    Scalar: (_, { type, range }) => {
      inText ||= type !== "PLAIN" && (range?.[0] ?? 0) <= odd.index && odd.index < (range?.[1] ?? 0);
    },
  });
  const at = odd.index + odd[0].length - 1;
  const place = options.prettyErrors === false ? "" : `, at line ${text.slice(0, at).split("\n").length}`;
  if (!inText) document.errors = [new YAML.YAMLParseError([at, at + 1], "BAD_INDENT", oddSpaceProblem + place)];
  return document;
}
