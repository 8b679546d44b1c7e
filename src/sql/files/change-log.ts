import type { Column } from "./columns.js";

export const currentSuffix = "_current";

const marks = ["_op", "_position", "_seq", "_key"];

/** Change capture from a database writes these columns. */
export const isChangeLog = (columns: Column[]): boolean =>
  marks.every((mark) => columns.some(({ name }) => name === mark));

/** For each spoke, the last version of each key that has been neither deleted nor truncated away. */
export function selectCurrent(columns: Column[], log: string): string {
  const own = columns.map(({ name }) => name).filter((name) => [...marks, "_changed_at"].includes(name));
  return `SELECT * EXCLUDE (${own}) FROM (${log})
    QUALIFY _op NOT IN ('delete', 'truncate')
      AND row_number() OVER (PARTITION BY _spoke, _key ORDER BY _position DESC, _seq DESC) = 1
      AND coalesce([_position, _seq] > max([_position, _seq]) FILTER (_op = 'truncate') OVER (PARTITION BY _spoke), true)`;
}
