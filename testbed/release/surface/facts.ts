import type { Reply } from "../nodes.js";

/**
 * The surface is a list of facts, each a line that a user's program may rely on. They are worded so that an addition or
 * a relaxed rule only adds lines, and a break takes one away.
 */
export type Surface = Record<string, string[]>;

export const tidy = (facts: string[]): string[] => [...new Set(facts)].sort();

/** The recorded facts that no longer hold. */
export function missingFrom(found: Surface, recorded: Surface): string[] {
  return Object.entries(recorded).flatMap(([part, facts]) => {
    const holding = new Set(found[part]);
    return facts.filter((fact) => !holding.has(fact)).map((fact) => `${part}: ${fact}`);
  });
}

const isTree = (value: unknown): value is object => typeof value === "object" && value !== null;

/** Each field of a reply, with its type. */
export function fieldFacts(at: string, value: unknown): string[] {
  if (Array.isArray(value)) return [at, `${at} is a list`, ...value.flatMap((item) => fieldFacts(`${at}[]`, item))];
  if (isTree(value)) return [at, ...Object.entries(value).flatMap(([key, item]) => fieldFacts(`${at}.${key}`, item))];
  return value === null ? [at] : [at, `${at} is a ${typeof value}`];
}

/** Each single value of a tree, under its dotted key. */
export function leaves(value: unknown, at = ""): [key: string, value: unknown][] {
  const isList = Array.isArray(value);
  if (!isTree(value) || (isList && !value.some(isTree))) return [[at, value]];
  return Object.entries(value).flatMap(([key, item]) => leaves(item, isList ? `${at}[]` : at ? `${at}.${key}` : key));
}

/** What a JSON Schema accepts: its keys, types, choices and defaults, and which keys can be left out. */
export function schemaFacts(at: string, schema: Reply, root: Reply = schema, seen: string[] = []): string[] {
  if (!isTree(schema as unknown)) return [];
  const below = (place: string, inner: Reply): string[] => schemaFacts(place, inner, root, seen);
  const { $ref, type = [], properties = {}, required = [], anyOf = [], oneOf = [], allOf = [] } = schema;
  if ($ref && !seen.includes($ref)) {
    const target = ($ref.split("/").slice(1) as string[]).reduce((part, key) => part[key], root);
    return schemaFacts(at, { ...target, ...schema, $ref: undefined }, root, [...seen, $ref]);
  }
  const types = [type].flat().flatMap((name) => (name === "number" ? [name, "integer"] : [name]));
  const choices: unknown[] = schema.enum ?? ("const" in schema ? [schema.const] : []);
  return [
    ...(types.length > 0 ? types.map((name) => `${at} takes ${name}`) : [at]),
    ...choices.map((choice) => `${at} takes ${JSON.stringify(choice)}`),
    ...("default" in schema ? [`${at} = ${JSON.stringify(schema.default)}`] : []),
    ...[...anyOf, ...oneOf, ...allOf].flatMap((branch) => below(at, branch)),
    ...below(`${at}[]`, schema.items),
    ...below(`${at}.*`, schema.additionalProperties),
    ...Object.entries(properties).flatMap(([key, inner]) => [
      ...(required.includes(key) ? [] : [`${at}.${key} is optional`]),
      ...below(`${at}.${key}`, inner),
    ]),
  ].filter((fact) => fact !== at);
}
