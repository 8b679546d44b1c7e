// Makes every choice that reading a sample takes.
import fs from "node:fs";
import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import { badFile } from "../../table/formats/format.js";
import { formatNamed } from "../../table/formats/registry.js";
import { extensionFormat, isArchive } from "../files/list.js";
import { inMember, type PlainFile, plainFilesOf } from "../files/unpack.js";
import { Choices, type Options, question, some } from "./choices.js";
import { chooseFormat, chooseRecords } from "./format.js";
import { globsOfName } from "./glob.js";
import { chooseLayout } from "./layout.js";
import { type Head, readHead, readSample } from "./sample.js";
import { chooseTime } from "./time.js";
import { chooseValues } from "./values.js";

export interface Study {
  choices: Choices;
  /** The columns' names, before any becomes `time`. */
  names: string[];
  inside: string[];
}

const maxMembers = 20;

/** Whether most of the shorter list's names are in the other. A logger may have gained a channel. */
export function isAlike(a: string[], b: string[]): boolean {
  const shared = a.filter((name) => b.includes(name)).length;
  return shared === Math.min(a.length, b.length) ? shared > 0 : shared >= Math.max(a.length, b.length) * 0.7;
}

/** What a JSON document says of its zone, beside its rows. */
const zoneKeys = ({ bytes }: Head, takes: string[]): string[] =>
  (takes.includes("records") && bytes.toString("utf8", 0, 4096).match(/"time_?zone"\s*:\s*"[^"]{1,60}"/i)) || [];

async function studyPlain({ local, inside, options: own }: PlainFile, given: Options): Promise<Study> {
  const choices = new Choices(given);
  const isSheet = own.format === "csv" && given.format !== "csv";
  if (isSheet) Object.assign(choices.options, { format: "csv", delimiter: "," });
  const isBinary = (given.format ? formatNamed(given.format) : extensionFormat(local))?.file !== undefined;
  const head = isBinary ? { bytes: Buffer.alloc(0), isWhole: false } : await readHead(local, own.encoding);
  if (!isSheet) await chooseFormat(local, head, choices);
  const { options: takes = [] } = formatNamed(choices.options.format ?? "");
  if (takes.includes("records")) chooseRecords(head, choices);
  const notes = takes.includes("header") ? await chooseLayout(local, head, choices) : zoneKeys(head, takes);
  const sample = await readSample(local, choices.options);
  if (sample.rows === 0) {
    const [broken] = sample.broken;
    if (!broken) throw badFile("no_rows", "It has no rows.", "Give a sample with a few rows in it.");
    const message = `None of its lines is a row, as ${choices.options.format}. Line ${broken.line}: ${broken.reason}.`;
    throw badFile("no_rows", message, "Say how to read it, with `format`, `delimiter`, `skip` or `header`.");
  }
  chooseTime(sample, notes, fs.statSync(local).mtimeMs, choices);
  chooseValues(sample, choices);
  if (isSheet) {
    Object.assign(choices.options, { format: "xlsx", delimiter: undefined });
    choices.set("format", "xlsx", "An Excel workbook.");
  }
  return { choices, names: [...sample.texts.keys()], inside };
}

/** Of an archive's files or a workbook's sheets, those with times are taken to be the readings. */
function chooseAmong(file: string, studies: Study[], others: string[]): Study {
  const timed = studies.filter(({ choices }) => choices.options.time);
  const [first] = timed.length > 0 ? timed : studies;
  const { choices, names, inside } = first as Study;
  const alike = studies.filter((study) => isAlike(study.names, names));
  const rivals = (timed.length > 0 ? timed : studies).filter((study) => !alike.includes(study));
  const option = isArchive(file) ? "members" : "sheet";
  if (rivals.length > 0 && choices.given[option] === undefined) {
    const readings = [first as Study, ...rivals].map((study) => ({
      value: study.inside[0] ?? "",
      meaning: `the columns ${some(study.names, 3)}`,
    }));
    throw question(`which_${option}`, option, "It holds several different tables.", readings.slice(0, 8));
  }
  const left = [...others, ...studies.filter((study) => !alike.includes(study)).map((study) => study.inside[0] ?? "")];
  const taken = [...new Set(alike.map((study) => study.inside[0] ?? ""))];
  const why = `It takes ${some(taken)}${left.length > 0 ? `, and leaves out ${some(left)}` : ""}.`;
  const literal = (name: string): string => globsOfName(name).at(-1) ?? name;
  const listed = taken.length === 1 ? (taken[0] as string) : `@(${taken.map(literal).join("|")})`;
  if (option === "sheet") choices.set("sheet", left.length === 0 && taken.length > 1 ? "*" : listed, why);
  else {
    const name = path.basename(inside[0] ?? "");
    const extension = /(\.\w+)?(\.gz)?$/.exec(name)?.[0] ?? "";
    const [shape = name] = globsOfName(name);
    const isShape = (other: string): boolean => globsOfName(path.basename(other))[0] === shape;
    const isOnlyKind = extension !== "" && !left.some((other) => other.endsWith(extension));
    choices.set(
      "members",
      isOnlyKind ? `*${extension}` : taken.every(isShape) && !left.some(isShape) ? shape : listed,
      why,
    );
    if (inside[1] !== undefined) choices.set("sheet", inside[1], "The sheet with the readings.");
  }
  return first as Study;
}

export async function study(file: string, given: Options, scratch: string): Promise<Study> {
  const [studies, others, faults] = [[] as Study[], [] as string[], [] as Fault[]];
  const options = { members: "**", sheet: "*", ...given };
  for await (const plain of plainFilesOf({ local: file, inside: [], options }, scratch)) {
    if (plain instanceof Fault) faults.push(plain);
    else if (plain.inside.length === 0) return studyPlain(plain, given);
    else {
      await studyPlain(plain, given).then(
        (one) => studies.push(one),
        (error: unknown) => faults.push(inMember(error, plain.inside)) && others.push(plain.inside[0] ?? ""),
      );
    }
    if (studies.length + faults.length >= maxMembers) break;
  }
  // A table that needs an answer or an option comes before a README that needs none.
  const fault = faults.find(({ details }) => details.question) ?? faults.find(({ code }) => code !== "no_rows");
  if (studies.length > 0 && (!fault || studies.some(({ choices }) => choices.options.time)))
    return chooseAmong(file, studies, others);
  throw fault ?? faults[0] ?? badFile("no_rows", "It has no rows.", "Give a sample with a few rows in it.");
}
