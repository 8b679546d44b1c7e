// Columns that are aligned by spaces, as people and old programs print tables.

type Span = [start: number, end: number];

/** Where a line's fields lie. `headings` are the places of the header's names, which show which cells are empty. */
export function alignedFields(line: string, headings?: Span[]): Span[] {
  // A bar at the end of a line is a margin.
  const fields = Array.from(
    line.matchAll(/"[^"]*"(?![^ \t])|(?!\|\s*$)[^ \t]+/g),
    ({ 0: text, index }): Span => [index, index + text.length],
  );
  if (!headings || fields.length === 0) return fields;
  // One name may stand above a date and its time of day.
  for (let at = 1; fields.length > headings.length && at < fields.length; at++) {
    const joined: Span = [fields[at - 1]?.[0] ?? 0, fields[at]?.[1] ?? 0];
    if (/^\d+[-/.]\w+[-/.]\d+ \d\d?:\d\d[\d:.]*( [AP]M)?$/.test(line.slice(...joined))) fields.splice(--at, 2, joined);
  }
  if (fields.length >= headings.length || headings.length > 200) return fields;
  const placed = headings.map((): Span => [0, 0]);
  for (const field of fields) {
    const above = headings.flatMap(([start, end], at) => (start < field[1] && field[0] < end ? at : []));
    const [at = -1] = above;
    // A field that is not plainly under one name is not guessed at.
    if (above.length !== 1 || placed[at]?.[1] !== 0) return fields;
    placed[at] = field;
  }
  return placed;
}

/** Where a header's names lie. A name may have a space in it, if the names then match the fields of a row. */
export function headingsOf(line: string, row: string): Span[] {
  const spansOf = (name: RegExp): Span[] =>
    Array.from(line.matchAll(name), ({ 0: text, index }) => [index, index + text.length]);
  const [words, setApart, withUnits] = [
    alignedFields(line),
    spansOf(/\S+(?: \S+)*/g),
    spansOf(/\S+(?: +[[(][^\])]*[\])])?/g),
  ];
  const [most, fewest] = [alignedFields(row).length, alignedFields(row, [[0, 0]]).length];
  const fitting = [setApart, withUnits].find(({ length }) => length === fewest || length === most);
  return words.length === most && most === fewest ? words : (fitting ?? words);
}
