import { isUtf8 } from "node:buffer";
import { stringify } from "lossless-json";
import { sha256 } from "../../../../../protocol/crypto.js";
import { Fault, messageOf } from "../../../../../protocol/fault.js";
import { columnsOf, keep, matchName, namesOf } from "../../../../table/batch.js";
import { type Column, valuesOf } from "../../../../table/column.js";
import type { Piece } from "../../../../table/formats/format.js";
import { recordsOf } from "../../../../table/formats/json.js";
import { isObject, parseExact, valueAt } from "../../../../table/formats/json-text.js";
import { rawBatchOf } from "../../../../table/formats/object-batch.js";
import { readText } from "../../../../table/formats/read.js";
import type { Step, StepContext } from "../../../step.js";
import { RecordFeed } from "../record-feed.js";
import { differenceOf, rereadStretches, type Tally } from "../stretches.js";
import type { ReadHttpOptions } from "./definition.js";
import { get, type Page, sameServer, withoutQuery } from "./http-get.js";

type Rows = Omit<Piece, "length">;

/** Where to go on: kept after each page, so that a long read resumes and a later run takes only what is new. */
interface Place {
  /** The next page's token, number or link. Unset at the start. */
  page?: string;
  /** How many of that page's rows were taken already, when it was the last. */
  taken?: number;
  /** The `since` value that this series of pages was asked with, and the highest one seen in it. */
  since?: string;
  highest?: string;
}

/** With `since`: the rows after `from`, up to and with `to`. With `page.resume`: those of one page after `taken`. */
interface HttpMark extends Tally, Pick<Place, "page" | "taken"> {
  from?: string;
  to: string | undefined;
}

const checkpointPages = 20;
/** So many rows fit a batch even if they have all the columns that are allowed. */
const batchRows = 1950;

function isHigher(a: string, b: string | undefined): boolean {
  if (b === undefined) return true;
  if (/^-?\d+$/.test(a) && /^-?\d+$/.test(b)) return BigInt(a) > BigInt(b);
  const gap = Number.isNaN(Number(a) - Number(b)) ? Date.parse(a) - Date.parse(b) : Number(a) - Number(b);
  return gap ? gap > 0 : a > b;
}

const sumOf = (records: unknown[]): number => Number.parseInt(sha256(stringify(records) ?? "").slice(0, 8), 16);

class HttpReader implements Step {
  readonly #feed: RecordFeed;

  constructor(
    private readonly options: ReadHttpOptions,
    private readonly context: StepContext,
  ) {
    this.#feed = new RecordFeed(options, context);
  }

  push: Step["push"] = (batch) => this.#feed.replay(batch);
  save: Step["save"] = () => this.#feed.save();

  async read(): Promise<void> {
    const { options, context } = this;
    const { since, page: paging, max_pages } = options;
    const source = withoutQuery(this.#url({}));
    if (context.rereading) return rereadStretches<HttpMark>(context, source, (mark) => this.#reread(mark));
    // A place in one query's pages means nothing in another's.
    const query = sha256(this.#url({}).href);
    const saved = context.state.get<Place & { query: string }>("place");
    let place: Place = saved?.query === query ? saved : { since: saved?.since ?? since?.start };
    const visited = new Set<string>();
    for (let pages = 1; ; pages++) {
      const url = this.#url(place);
      if (visited.has(url.href))
        throw new Fault(
          "bad_data",
          "page_loop",
          `${withoutQuery(url)} leads back to a page that it has given.`,
          "Check `page`.",
        );
      visited.add(url.href);
      const { count, highest, next, records } = await this.#take(await this.#get(url), place);
      const before = place;
      const rows = count - (before.taken ?? 0);
      if (since && (rows > 0 || before.page !== undefined)) {
        const mark: HttpMark = { from: before.since, to: highest, rows, sum: 0 };
        context.noteRead({ source, key: "since", relation: before.page === undefined ? undefined : "continues", mark });
      } else if (paging?.resume && rows > 0) {
        const mark: HttpMark = {
          page: before.page,
          taken: before.taken ?? 0,
          to: undefined,
          rows,
          sum: sumOf(records),
        };
        context.noteRead({ source, key: "pages", mark });
      }
      if (next !== undefined) place = { page: next, since: place.since, highest };
      else if (since) place = { since: highest ?? place.since };
      else place = paging?.resume ? { page: place.page, taken: Math.max(count, place.taken ?? 0) } : {};
      context.state.set("place", { ...place, query });
      if (count > (before.taken ?? 0))
        context.covered(withoutQuery(url), before.page ?? before.since, place.page ?? place.since);
      if (next === undefined) return;
      if (pages >= max_pages) return this.#stopShort(url);
      if (pages % checkpointPages === 0) await context.checkpoint();
    }
  }

  async #reread(mark: HttpMark): Promise<string | undefined> {
    const { since, page: paging, max_pages } = this.options;
    const { page, taken, from, to } = mark;
    if (taken === undefined ? !since : !paging?.resume) return "the pipeline now pages through it another way";
    if (taken !== undefined) {
      const { records } = await this.#take(await this.#get(this.#url({ page })), { page, taken }, mark);
      return differenceOf({ rows: records.length, sum: sumOf(records) }, mark, `row ${taken + mark.rows} of a page`);
    }
    // The order of an answer is not known, so it ends at a page that has only later rows, once it has had enough.
    let [place, rows]: [Place, number] = [{ since: from }, 0];
    // A run that stopped at `max_pages` had others go on from there, with a row or more on each page.
    for (let pages = 0; pages < max_pages + mark.rows; pages++) {
      const { count, next } = await this.#take(await this.#get(this.#url(place)), place, mark);
      rows += count;
      if (next === undefined || (count === 0 && rows >= mark.rows)) break;
      place = { since: from, page: next };
    }
    return rows >= mark.rows ? undefined : differenceOf({ rows, sum: 0 }, mark, to ?? "its end");
  }

  #get(url: URL): Promise<Page> {
    const { headers = {}, max_body, timeout } = this.options;
    return get(this.context.system, { headers, maxBytes: max_body, timeoutMs: timeout, url });
  }

  #stopShort(url: URL): void {
    const { context, options } = this;
    if (context.run.preview || (context.keepsState && !context.run.usesInterval)) {
      context.log("warn", `Stopped at max_pages (${options.max_pages}); the next run goes on from there.`);
      return;
    }
    const message = `${withoutQuery(url)} has more than ${options.max_pages} pages, and no later run would read the rest.`;
    throw new Fault("too_large", "too_many_pages", message, "Raise `max_pages`, then `hubward runs retry` this run.");
  }

  #url({ page, since }: Place): URL {
    const { url: base, query = {}, page: paging, since: incremental } = this.options;
    const url = new URL(base);
    if (page !== undefined && !paging?.param) return sameServer(url, page);
    for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
    if (incremental && since !== undefined) url.searchParams.set(incremental.param, since);
    const number = page ?? paging?.first?.toString();
    if (paging?.param && number !== undefined) url.searchParams.set(paging.param, number);
    return url;
  }

  /** `records` are those that it took of a JSON page. In a rerun it takes, and counts, only what is `within` the mark. */
  async #take(
    page: Page,
    place: Place,
    within?: HttpMark,
  ): Promise<{ count: number; highest?: string; next?: string; records: unknown[] }> {
    const { format, since, page: paging } = this.options;
    const source = withoutQuery(page.url);
    const document = format === "json" ? this.#parse(page) : undefined;
    const all = format === "json" ? recordsOf(document, this.options.records) : [];
    const records = all.slice(place.taken, within?.taken === undefined ? undefined : within.taken + within.rows);
    const pieces =
      format === "json"
        ? this.#pieces(records)
        : readText([page.body], format, this.options, { offset: 0, line: 0 }, () => true);
    let { highest = place.since } = place;
    let [count, later] = [all.length, 0];
    const spelling = {};
    for await (let piece of pieces) {
      if (format !== "json") count += piece.rows?.batch.numRows ?? 0;
      if (since && piece.rows) {
        const name = matchName(namesOf(piece.rows.batch), since.column);
        if (!name)
          throw new Fault(
            "usage",
            "no_column",
            `The rows of ${source} have no ${since.column}.`,
            "Correct `since.column`.",
          );
        const values = valuesOf(columnsOf(piece.rows.batch).get(name) as Column) as (string | null)[];
        for (const value of values) if (value !== null && isHigher(value, highest)) highest = value;
        const isWithin = (row: number): boolean => values[row] === null || !isHigher(values[row] as string, within?.to);
        const batch = within ? keep(piece.rows.batch, isWithin) : piece.rows.batch;
        later += piece.rows.batch.numRows - batch.numRows;
        if (later > 0) piece = { rows: { ...piece.rows, batch }, broken: [] };
      }
      const batch = this.#feed.admit(piece, source, spelling);
      if (batch) await this.context.emit(batch);
    }
    let next: unknown = /<([^>]*)>[^,]*\brel="?next\b/.exec(paging?.param ? "" : (page.link ?? ""))?.[1];
    if (paging?.first !== undefined) next = count > 0 ? Number(place.page ?? paging.first) + 1 : undefined;
    else if (paging?.next) next = valueAt(document, paging.next);
    const token = next === undefined || next === null || next === "" || next === false ? undefined : String(next);
    const taken = { count: count - later, highest, records };
    // A feed answers its last cursor with no rows and the same cursor.
    if (token === undefined || (count === 0 && token === place.page)) return taken;
    if (paging?.param) return { ...taken, next: token };
    const link = sameServer(page.url, token);
    return { ...taken, next: link.pathname + link.search };
  }

  #parse({ url, body }: Page): unknown {
    try {
      if (!isUtf8(body)) throw new Error("it is not UTF-8");
      return body.length === 0 ? [] : parseExact(new TextDecoder().decode(body));
    } catch (error) {
      // A captive portal's page looks like this, and goes away.
      const message = `${withoutQuery(url)} did not answer with JSON: ${messageOf(error)}.`;
      throw new Fault("unavailable", "not_json", message, "Check the URL, or set `format`.");
    }
  }

  *#pieces(records: unknown[]): Generator<Rows> {
    for (let start = 0; start < records.length; start += batchRows) {
      const some = records.slice(start, start + batchRows);
      const objects = some.filter(isObject);
      const broken = some
        .filter((record) => !isObject(record))
        .map((record) => ({ text: stringify(record) ?? "", reason: "it is not a JSON object" }));
      yield { rows: objects.length > 0 ? rawBatchOf(objects) : undefined, broken };
    }
  }
}

export const open = (options: ReadHttpOptions, context: StepContext): Step => new HttpReader(options, context);
