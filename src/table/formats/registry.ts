// Every format, for files, programs, HTTP, brokers and the write API alike. Only outlines are here: a parser loads
// on first use, and those that build batches bring Arrow with them, which the daemon never loads.
import { Fault } from "../../../protocol/fault.js";
import { defineFormat, type FormatDefinition } from "./format.js";

const csvOptions = ["delimiter", "header", "skip", "header_rows", "comment", "short_rows", "long_rows", "decimal"];

const builtIn = [
  defineFormat({
    name: "csv",
    extensions: ["csv"],
    options: csvOptions,
    stream: async () => (await import("./csv/csv.js")).csv,
  }),
  defineFormat({
    name: "tsv",
    extensions: ["tsv", "tab"],
    options: csvOptions,
    stream: async () => (await import("./csv/csv.js")).tsv,
  }),
  defineFormat({
    name: "toa5",
    options: csvOptions,
    defaults: { delimiter: ",", time: "TIMESTAMP", null_values: ["NAN"] },
    stream: async () => (await import("./csv/csv.js")).csv,
  }),
  defineFormat({
    name: "ndjson",
    extensions: ["ndjson", "jsonl"],
    line: async () => (await import("./json-text.js")).jsonLine,
  }),
  defineFormat({
    name: "json",
    extensions: ["json"],
    options: ["records"],
    stream: async () => (await import("./json.js")).json,
    message: async () => (await import("./single.js")).jsonMessage,
  }),
  defineFormat({
    name: "parquet",
    extensions: ["parquet", "pq"],
    file: async () => (await import("../parquet.js")).parquetFile,
  }),
  defineFormat({
    name: "lines",
    extensions: ["log"],
    options: ["pattern", "record_start", "skip", "decimal"],
    infersTypes: ({ pattern }) => pattern !== undefined,
    line: async () => (await import("./single.js")).patternLine,
  }),
  defineFormat({
    name: "nmea",
    extensions: ["nmea"],
    options: ["skip"],
    line: async () => (await import("./nmea.js")).nmeaLine,
    columns: async () => (await import("./nmea-sentences.js")).columnNames(),
  }),
  defineFormat({
    name: "syslog",
    options: ["record_start"],
    defaults: { time: "time", record_start: String.raw`^(<\d{1,3}>|[A-Z][a-z]{2} +\d\d? \d|\d{4}-\d\d-\d\d[T ]\d)` },
    line: async () => (await import("./syslog.js")).syslogLine,
  }),
  defineFormat({
    name: "xlsx",
    extensions: ["xlsx", "xlsm"],
    options: ["sheet", ...csvOptions.filter((option) => option !== "delimiter")],
    unpack: async () => (await import("./xlsx.js")).sheetsOf,
  }),
  defineFormat({ name: "value", message: async () => (await import("./single.js")).valueMessage }),
  defineFormat({
    name: "line_protocol",
    options: ["precision"],
    namesTables: true,
    message: async () => (await import("./line-protocol.js")).readLineProtocol,
  }),
  defineFormat({
    name: "msgpack",
    namesTables: true,
    message: async () => (await import("./msgpack.js")).readMsgpack,
  }),
  defineFormat({ name: "arrow", isolated: true, message: async () => (await import("./arrow.js")).readArrow }),
];

const formats = new Map(builtIn.map((format) => [format.name, format]));

/** Adds a plugin's format, for this process. Each process that reads rows needs its own call. */
export function registerFormat(format: FormatDefinition): void {
  if ((formats.get(format.name) ?? format) !== format) {
    throw new Fault("usage", "bad_plugin", `There are two formats called ${format.name}.`, "Rename the plugin's.");
  }
  formats.set(format.name, format);
}

/** How bytes can arrive: as a file, as a stream of text from a program or a server, or as one whole message. */
export type Carrier = "file" | "stream" | "message";

export function formatsFor(carrier: Carrier): FormatDefinition[] {
  return [...formats.values()].filter(
    (format) => format.line ?? format[carrier] ?? (carrier === "file" && (format.stream ?? format.unpack)),
  );
}

export function formatNamed(name: string): FormatDefinition {
  const format = formats.get(name);
  if (format) return format;
  throw new Fault("usage", "unknown_format", `There is no format ${name}.`, "Check the `plugins` setting.");
}

/** A built-in format comes before a plugin's. */
export const formatOfExtension = (extension: string): FormatDefinition | undefined =>
  [...formats.values()].find(({ extensions }) => extensions?.includes(extension.toLowerCase()));

/** The options, with the format's own values for those that are left out. */
export function withDefaults<Options extends object>(name: string | undefined, options: Options): Options {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  return { ...(name && formatNamed(name).defaults), ...Object.fromEntries(given) } as Options;
}
