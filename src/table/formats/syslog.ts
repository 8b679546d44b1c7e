// Syslog as RFC 5424 and RFC 3164 send it, and as daemons write it to files. The parsers on npm read a time with no
// year in this year and this machine's zone, and drop its microseconds, so times are left as text here.
import type { LineParser, Row } from "./format.js";

const facilities = [
  ..."kern user mail daemon auth syslog lpr news uucp cron authpriv ftp ntp audit alert clock".split(" "),
  ...Array.from({ length: 8 }, (_, number) => `local${number}`),
];
const severities = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];

const element = String.raw`\[(?:[^\]"]|"(?:[^"\\]|\\.)*")*\]`;
const modern = new RegExp(
  String.raw`^[1-9]\d? (\S+) (\S+) (\S+) (\S+) (\S+) (-|(?:${element})+)(?: \ufeff?(.*))?$`,
  "s",
);
const stamp =
  /^(?:(?<iso>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\S*)|(?<day>[A-Z][a-z]{2} +\d\d?)(?<year> \d{4})? (?<clock>\d\d:\d\d:\d\d(?:\.\d+)?)):?(?: +|$)/;
const tag = /^([^\s[\]:]{1,64})(?:\[([^\]\s]{1,128})\])?:(?: |$)/;

/** `[id a="1"]` as `{"id": {"a": "1"}}`. A name that repeats gets a list. */
function structured(text: string): Row {
  const elements = [...text.matchAll(new RegExp(element, "gs"))].map(([one]) => {
    const values = new Map<string, string | string[]>();
    for (const [, name = "", escaped = ""] of one.matchAll(/ ([^\s="\]]{1,32})="((?:[^"\\]|\\.)*)"/gs)) {
      const [earlier, value] = [values.get(name), escaped.replace(/\\(["\\\]])/g, "$1")];
      if (Array.isArray(earlier)) earlier.push(value);
      else values.set(name, earlier === undefined ? value : [earlier, value]);
    }
    return [/[^\s[\]]+/.exec(one)?.[0], Object.fromEntries(values)];
  });
  return Object.fromEntries(elements);
}

function traditional(text: string, hasPriority: boolean): Row {
  const stamped = stamp.exec(text);
  if (!stamped && !hasPriority) throw new Error("it starts with neither a priority such as <13> nor a time");
  const { iso, day, year = "", clock } = stamped?.groups ?? {};
  let rest = text.slice(stamped?.[0].length);
  // A program on the same machine leaves out the host.
  const host = stamped && !tag.test(rest) ? /^\S+/.exec(rest)?.[0] : undefined;
  if (host) rest = rest.slice(host.length + 1);
  const [tagged = "", app, pid] = tag.exec(rest) ?? [];
  return { time: iso ?? (day && `${day}${year} ${clock}`), host, app, pid, message: rest.slice(tagged.length) };
}

export const syslogLine: LineParser = (line) => {
  const [prefix = "", digits] = /^<(\d{1,3})>/.exec(line) ?? [];
  const priority = Number(digits);
  if (priority > 191) throw new Error(`its priority is ${priority}, and the highest is 191`);
  const level = prefix ? { facility: facilities[priority >> 3], severity: severities[priority & 7] } : {};
  const text = line.slice(prefix.length);
  const fields = prefix ? modern.exec(text) : null;
  if (!fields && /^1 (-|\d{4}-\S+) /.test(text))
    throw new Error("it starts as RFC 5424, but lacks fields or has unclosed structured data");
  if (!fields) return { ...traditional(text, prefix !== ""), ...level };
  const [time, host, app, pid, message_id, data] = fields
    .slice(1, 7)
    .map((field) => (field === "-" ? undefined : field));
  return { time, host, app, pid, message: fields[7], ...level, message_id, data: data && structured(data) };
};
