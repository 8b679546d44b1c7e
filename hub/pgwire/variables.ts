import { z } from "zod";
import { duration, instant } from "../../src/platform/settings/units.js";
import type { Demand } from "../../src/sql/answer/completeness.js";
import { identifier } from "../../src/sql/quote.js";
import { cString, frame } from "../../src/sql/results/postgres/frames.js";
import { nameOf, wordsOf } from "./statement/words.js";
import { sqlError } from "./wire/errors.js";

/** That of the PostgreSQL which answers for the catalog. Clients choose their catalog queries by it. */
export const serverVersion = { text: "19.0", number: "190000" };
export const defaultSearchPath = '"$user", public';

/** What cannot change. A value that the pattern does not match gets a warning. */
const fixed = new Map<string, [value: string, same?: RegExp]>(
  Object.entries({
    server_version: [serverVersion.text],
    server_version_num: [serverVersion.number],
    server_encoding: ["UTF8"],
    client_encoding: ["UTF8", /^(utf-?8|unicode|sql_ascii)$/i],
    datestyle: ["ISO, MDY", /^iso\b/i],
    intervalstyle: ["postgres", /^postgres$/i],
    timezone: ["UTC", /^((etc\/)?(utc|gmt)|z|local|[-+]?0+(:00)?)$/i],
    integer_datetimes: ["on"],
    standard_conforming_strings: ["on", /^on$/i],
    bytea_output: ["hex", /^hex$/i],
    is_superuser: ["off"],
    max_identifier_length: ["63"],
    transaction_isolation: ["read committed", /./],
    transaction_read_only: ["on", /./],
  }),
);

const defaults = new Map(
  Object.entries({
    application_name: "",
    search_path: defaultSearchPath,
    statement_timeout: "0",
    client_min_messages: "notice",
    "hubward.require_complete": "off",
    "hubward.through": "",
    "hubward.labels": "",
  }),
);

/** Clients are told these unasked, and some look for them in just this spelling. */
const reported = [
  ...["server_version", "server_encoding", "client_encoding", "DateStyle", "IntervalStyle", "TimeZone"],
  ...["integer_datetimes", "standard_conforming_strings", "is_superuser", "application_name"],
];

const [mostVariables, longestText] = [200, 4096];

const flag = z.stringbool({ truthy: ["on", "true", "yes", "1", "t"], falsy: ["off", "false", "no", "0", "f"] });
const moment = z.union([instant.transform((at) => ({ at })), duration.transform((ago) => ({ ago }))]);
const milliseconds = z.union([z.string().regex(/^\d+$/).transform(Number), duration]);
const labels = z
  .string()
  .transform((text) => text.split(",").map((pair) => /^([^=]+)=(.*)$/.exec(pair.trim())?.slice(1)))
  .pipe(z.array(z.tuple([z.string(), z.string()])))
  .transform((pairs) => Object.fromEntries(pairs));

const checks = new Map<string, [z.ZodType, expected: string]>(
  Object.entries({
    statement_timeout: [milliseconds, "milliseconds, or a time such as '30s'"],
    "hubward.require_complete": [flag, "on or off"],
    "hubward.through": [moment.or(z.literal("")), "a time such as '2026-03-01T12:00:00Z', or an age such as '2h'"],
    "hubward.labels": [labels.or(z.literal("")), "labels such as 'fleet=north,kind=ferry'"],
  }),
);

/** The `-c name=value` and `--name=value` of a connection's `options`. */
function optionsIn(text: string): [string, string][] {
  const words = (text.match(/(?:\\.|[^\s\\])+/g) ?? []).map((word) => word.replace(/\\(.)/g, "$1"));
  return words.flatMap((word) => {
    const [, name, value = ""] = /^(?:-c|--)?([^=]+)=(.*)$/.exec(word) ?? [];
    return name ? [[name.replaceAll("-", "_"), value]] : [];
  });
}

/** What a session has SET. As in PostgreSQL, a rollback takes back what its transaction set. */
export class Variables {
  /** The name that the client connected with. It chooses nothing. */
  readonly database: string;
  readonly #atStart: Map<string, string>;
  #values = new Map<string, string>();
  #local = new Map<string, string>();
  #beforeTransaction?: Map<string, string>;
  readonly #told = new Map<string, string>();

  constructor(parameters: Map<string, string>) {
    this.database = parameters.get("database") || parameters.get("user") || "hubward";
    const own = [...parameters].filter(([name]) => !["user", "database", "options", "replication"].includes(name));
    for (const [name, value] of [...optionsIn(parameters.get("options") ?? ""), ...own])
      this.set(name.toLowerCase(), [value]);
    this.#atStart = new Map(this.#values);
  }

  get(name: string): string | undefined {
    return fixed.get(name)?.[0] ?? this.#local.get(name) ?? this.#values.get(name) ?? defaults.get(name);
  }

  /** Without values, it goes back to what the connection began with. Returns a warning if it has no effect. */
  set(name: string, values: string[] | undefined, isLocal = false): string | undefined {
    if (name.startsWith("hubward.") && !defaults.has(name)) {
      const own = [...defaults.keys()].filter((known) => known.startsWith("hubward."));
      throw sqlError("42704", `There is no setting ${name}.`, `The hub's are ${own.join(", ")}.`);
    }
    if (values && ["role", "session_authorization"].includes(name) && !/^none$/i.test(values.join()))
      throw sqlError("0A000", "The hub has no roles.", "Connect with a token of the scope that you need.");
    const isList = name === "search_path" && values?.length !== 1;
    const text = values ? (isList ? values.map(identifier) : values).join(", ") : this.#atStart.get(name);
    const [value, same] = fixed.get(name) ?? [];
    if (value) return text === undefined || same?.test(text) ? undefined : `${name} stays ${value} on this hub.`;
    const [schema, expected] = checks.get(name) ?? [];
    if (text !== undefined && schema?.safeParse(text).success === false)
      throw sqlError("22023", `${name} must be ${expected}.`);
    const target = isLocal ? this.#local : this.#values;
    if (name.length + (text?.length ?? 0) > longestText || (!target.has(name) && target.size >= mostVariables))
      throw sqlError("54000", `A session has at most ${mostVariables} settings, of ${longestText} characters each.`);
    this.#local.delete(name);
    const next = text ?? defaults.get(name);
    if (next === undefined) target.delete(name);
    else target.set(name, next);
    return undefined;
  }

  resetAll(): void {
    [this.#values, this.#local] = [new Map(this.#atStart), new Map()];
  }

  begin(): void {
    this.#beforeTransaction ??= new Map(this.#values);
  }

  end(isCommitted: boolean): void {
    if (!isCommitted) this.#values = this.#beforeTransaction ?? this.#values;
    this.#beforeTransaction = undefined;
    this.#local.clear();
  }

  /** A message for each value that the client has not been told. */
  reports(): Buffer[] {
    return reported.flatMap((name) => {
      const value = this.get(name.toLowerCase()) ?? "";
      if (this.#told.get(name) === value) return [];
      this.#told.set(name, value);
      return frame("S", cString(name), cString(value));
    });
  }

  /** Unset while the client has chosen none. */
  get searchPath(): string[] | undefined {
    const names = wordsOf(this.get("search_path") ?? "").flatMap((word) => nameOf(word) ?? []);
    return names.join() === "$user,public" ? undefined : names;
  }

  get timeoutMs(): number {
    return milliseconds.parse(this.get("statement_timeout"));
  }

  get wantsNotices(): boolean {
    return !/^(warning|error)$/i.test(this.get("client_min_messages") ?? "");
  }

  demand(now: number): Demand | undefined {
    const [through, chosen] = [this.get("hubward.through"), this.get("hubward.labels")];
    if (!through) {
      if (chosen) throw sqlError("22023", "hubward.labels chooses the spokes for hubward.through, which is not set.");
      return flag.parse(this.get("hubward.require_complete")) ? {} : undefined;
    }
    const when = moment.parse(through);
    return { through: "at" in when ? when.at : now - when.ago, labels: chosen ? labels.parse(chosen) : undefined };
  }
}
