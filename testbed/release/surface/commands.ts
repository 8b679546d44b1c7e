import { hubward } from "../../harness/processes.js";
import { mainOf } from "../nodes.js";

function argumentFacts(command: string, usage: string): string[] {
  const names = usage.match(/<[^>]+>|\[(?!options\]|command\])[^\]]+\]/g) ?? [];
  const least = names.filter((name) => name.startsWith("<")).length;
  const counts = Array.from({ length: names.length - least + 1 }, (_, extra) => String(least + extra));
  return [...counts, ...(usage.includes("...") ? ["many"] : [])].map((count) => `${command}, arguments: ${count}`);
}

function flagFacts(command: string, term: string, description: string): string[] {
  const forms = term.includes("<") ? [" VALUE"] : term.includes("[") ? ["", " VALUE"] : [""];
  const choices = /choices: ((?:"[^"]*"(?:, )?)+)/.exec(description)?.[1]?.match(/"[^"]*"/g) ?? [];
  const given = /default: "?([\w.]+)"?[,)]/.exec(description)?.[1];
  const variable = /env: (\w+)\)$/.exec(description)?.[1];
  return (term.match(/(?<=^| )--?[\w-]+/g) ?? []).flatMap((flag) => [
    ...forms.map((form) => `${command} ${flag}${form}`),
    ...choices.map((choice) => `${command} ${flag} takes ${choice}`),
    ...(given ? [`${command} ${flag} = ${given}`] : []),
    ...(variable ? [`${command} ${flag} reads ${variable}`] : []),
  ]);
}

/** A command's arguments and flags, and those of the commands below it, from `--help`. */
export async function readCommands(build: string, words: string[] = []): Promise<string[]> {
  const { code, stdout, stderr } = await hubward("", [...words, "--help"], { main: mainOf(build) });
  const command = ["hubward", ...words].join(" ");
  if (code !== 0) throw new Error(`${command} --help exited with ${code}: ${stderr}`);
  const [usage = "", ...sections] = stdout.replace(/\n {4,}/g, "  ").split("\n\n");
  const facts = argumentFacts(command, usage);
  for (const section of sections.filter((text) => !/^(Global Options|Arguments|Examples?):/.test(text))) {
    for (const [, term = "", description = ""] of section.matchAll(/^ {2}(\S+(?: \S+)*) *(.*)$/gm)) {
      const name = term.split(/[ |]/)[0] ?? "";
      if (name.startsWith("-")) facts.push(...flagFacts(command, term, description.replace(/ +/g, " ")));
      // With arguments and no options, its line in the list says all.
      else if (/^\S+ (?!\[options\])/.test(term)) facts.push(...argumentFacts(`${command} ${name}`, term));
      else facts.push(...(await readCommands(build, [...words, name])));
    }
  }
  return facts.filter((fact) => !/ (-h|--help)$/.test(fact));
}
