/** Writes out macros as Grafana's PostgreSQL source does. Times are RFC 3339. */
export function expandMacros(sql: string, from: string, to: string, intervalSeconds: number): string {
  const bucket = `floor(extract(epoch from $1)/${intervalSeconds})*${intervalSeconds}`;
  return sql
    .replace(/\$__timeFilter\((\w+)\)/g, `$1 BETWEEN '${from}' AND '${to}'`)
    .replace(/\$__timeGroupAlias\((\w+), \$__interval\)/g, `${bucket} AS "time"`);
}
