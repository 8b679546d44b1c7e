export const identifier = (name: string): string => `"${name.replaceAll('"', '""')}"`;

export const literal = (text: string): string => `'${text.replaceAll("'", "''")}'`;

/** DuckDB ignores the case of ASCII letters in names, and of no others. */
export const fold = (name: string): string =>
  /[^ -~]/.test(name) ? name.replace(/[A-Z]/g, (letter) => letter.toLowerCase()) : name.toLowerCase();

/** A list of texts with no line break in them. One literal parses far faster than 100,000. */
export const textList = (texts: string[]): string => `string_split(${literal(texts.join("\n"))}, chr(10))`;

/** DuckDB reads every file name as a pattern. */
export const fileList = (files: string[]): string => textList(files.map((file) => file.replace(/[[*?]/g, "[$&]")));

/** Without this option, a folder named `v=99` would replace the column `v`. */
export const readParquet = (files: string[]): string => `read_parquet(${fileList(files)}, hive_partitioning = false)`;
