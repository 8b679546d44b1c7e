// What a statement that is in the binary log as text does to one table. An ALTER that is not known to be harmless is not.

export interface TableName {
  schema: string;
  table: string;
  ignoresCase: boolean;
}

export interface Effect {
  truncates?: true;
  /** It writes rows, of this table, or of another in its database, from which a trigger or view could lead here. */
  writes?: "here" | "elsewhere";
  /** It changes rows, and logs none. */
  alters?: true;
  /** It changes the columns: by adding so many at the end, or in any way. */
  columns?: number | "any";
}

interface Token {
  /** A bare word in capitals, or a mark. It is empty for what is quoted. */
  word: string;
  name?: string;
}

// The server runs what is in a comment that starts with `!`, so only that comment's marks are skipped.
const tokenPattern =
  /\/\*M?!\d*|\*\/|\/\*[\s\S]*?\*\/|(?:#|--\s).*|(?<text>'(?:[^'\\]|\\[\s\S]|'')*')|`(?<ticked>(?:[^`]|``)*)`|"(?<quoted>(?:[^"\\]|\\[\s\S]|"")*)"|(?<bare>[\w$\u0080-\uffff]+)|(?<mark>\S)/g;

function tokensOf(sql: string): Token[] {
  const tokens: Token[] = [];
  for (const { groups: { text, ticked, quoted, bare, mark } = {} } of sql.matchAll(tokenPattern)) {
    const name = bare ?? ticked?.replaceAll("``", "`") ?? quoted?.replaceAll('""', '"');
    if ((name ?? text ?? mark) !== undefined) tokens.push({ word: (bare ?? mark ?? "").toUpperCase(), name });
  }
  return tokens;
}

/** Each token is followed by a space, and a quoted one is `?`. */
const outline = (tokens: Token[]): string => tokens.map(({ word }) => `${word || "?"} `).join("");

/** The outline of each clause of an ALTER, with what is in brackets as `()`. */
function clausesOf(tokens: Token[]): string[] {
  let depth = 0;
  const outer = tokens.flatMap((token): Token[] => {
    if (token.word === "(") return depth++ === 0 ? [{ word: "()" }] : [];
    if (token.word === ")") depth--;
    return depth > 0 || token.word === ")" ? [] : [token];
  });
  return outline(outer).split(", ");
}

const harmless = new RegExp(
  `^(${[
    "ADD (INDEX|KEY|UNIQUE|FULLTEXT|SPATIAL|CHECK|FOREIGN KEY|PARTITION)",
    "ADD CONSTRAINT (\\S+ )?(UNIQUE|CHECK|FOREIGN KEY)",
    "(DROP|RENAME|ALTER) (INDEX|KEY|CHECK|CONSTRAINT|FOREIGN KEY)",
    "ALTER (COLUMN )?\\S+ (SET|DROP) DEFAULT",
    "(ENABLE|DISABLE) KEYS",
    "ENGINE (= )?INNODB",
    "ALGORITHM|LOCK|COMMENT|AUTO_INCREMENT|ROW_FORMAT|FORCE",
  ].join("|")}) `,
);

function alterEffect(clauses: string[], ignoresErrors: boolean): Effect {
  const effect: Effect = ignoresErrors ? { alters: true } : {};
  for (const clause of clauses) {
    const cascades = / ON (DELETE|UPDATE) (CASCADE|SET NULL) /.test(clause);
    if (cascades) effect.alters = true;
    if (harmless.test(clause) && !/ ENGINE (?!(= )?INNODB )/.test(clause)) continue;
    // The rest of such a statement is a list of partitions.
    if (/^(REORGANIZE|COALESCE|REBUILD|OPTIMIZE|ANALYZE) PARTITION /.test(clause)) return effect;
    if (/^(DROP|TRUNCATE|EXCHANGE) PARTITION /.test(clause)) return { ...effect, alters: true };
    const isColumn = /^ADD (?!(COLUMN )?(\(\)|IF|CONSTRAINT|PRIMARY|SYSTEM|PERIOD) )/.test(clause);
    const isLast = isColumn && !/ (FIRST|AFTER) /.test(clause);
    effect.columns = isLast && effect.columns !== "any" ? (effect.columns ?? 0) + 1 : "any";
    const fills = / (DEFAULT (?!NULL )|(NOT NULL|AS|AUTO_INCREMENT|SERIAL|KEY|TIMESTAMP(?! (\(\) )?NULL)) )/.test(
      clause,
    );
    if (!isColumn || fills) effect.alters = true;
  }
  return effect;
}

/** `current` is the statement's default database. */
export function effectOf(sql: string, current: string, { schema, table, ignoresCase }: TableName): Effect {
  // What decides is near the start, but for an ALTER or a list of tables, and those are short.
  const all = tokensOf(sql.slice(0, 2 ** 20));
  const hasSettings = outline(all.slice(0, 2)) === "SET STATEMENT ";
  const tokens = hasSettings ? all.slice(all.findIndex(({ word }) => word === "FOR") + 1) : all;
  const same = (name: string | undefined, ours: string): boolean =>
    ignoresCase ? name?.toLowerCase() === ours.toLowerCase() : name === ours;
  const isQualified = (at: number): boolean => tokens[at + 1]?.word === ".";
  const isOurs = (at: number): boolean =>
    isQualified(at)
      ? same(tokens[at]?.name, schema) && same(tokens[at + 2]?.name, table)
      : tokens[at - 1]?.word !== "." && same(current, schema) && same(tokens[at]?.name, table);
  const isNamed = (): boolean => tokens.some((_, at) => isOurs(at));
  const start = outline(tokens.slice(0, 10));
  /** Where the statement goes on, if it starts so. */
  const after = (pattern: RegExp): number => (pattern.exec(start)?.[0].split(" ").length ?? 0) - 1;
  const replaces: Effect = { alters: true, columns: "any" };

  const altered = after(/^ALTER (ONLINE |IGNORE )*TABLE (IF EXISTS )?/);
  if (isOurs(altered)) {
    const clauses = clausesOf(tokens.slice(altered + (isQualified(altered) ? 3 : 1)));
    return alterEffect(clauses, /^ALTER (ONLINE )?IGNORE /.test(start));
  }
  if (altered > 0) {
    const isTarget = (at: number): boolean => /^(TABLE|RENAME|TO|AS)$/.test(tokens[at - 1]?.word ?? "") && isOurs(at);
    return tokens.some(
      (_, at) => isTarget(at) && !/(COLUMN|INDEX|KEY) \S+ TO $/.test(outline(tokens.slice(at - 3, at))),
    )
      ? replaces
      : {};
  }
  if (isOurs(after(/^TRUNCATE (TABLE )?/))) return { truncates: true };
  if (/^(RENAME|DROP) TABLES? /.test(start)) return isNamed() ? replaces : {};
  if (isOurs(after(/^CREATE OR REPLACE TABLE /))) return replaces;
  if (same(tokens[after(/^(DROP|CREATE OR REPLACE) (DATABASE|SCHEMA) (IF EXISTS )?/)]?.name, schema)) return replaces;
  if (start.startsWith("REPAIR ")) return isNamed() ? { alters: true } : {};
  const inserted = after(/^(INSERT|REPLACE) (LOW_PRIORITY |HIGH_PRIORITY |DELAYED |IGNORE |INTO )*/);
  const isHere = inserted > 0 ? isOurs(inserted) : isNamed();
  if (!/^(INSERT|REPLACE|UPDATE|DELETE|WITH|SELECT|DO|CALL|LOAD) /.test(start)) return {};
  if (isHere) return { writes: "here" };
  // Tools and hosts log heartbeats as statements all the time, in databases of their own.
  const isNear = same(current, schema) || tokens.some(({ name }, at) => isQualified(at) && same(name, schema));
  return isNear ? { writes: "elsewhere" } : {};
}
