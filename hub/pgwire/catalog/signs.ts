import { is, nameOf, type Word } from "../statement/words.js";

const names =
  /^(pg_\w+|information_schema|current_(user|role|catalog|schema)|session_user|reg(class|type|proc|namespace))$/;
const functions =
  /^(version|current_(setting|database|schemas)|set_config|format_type|to_reg\w+|has_\w+_privilege|\w+_description|inet_\w+|(quote|parse)_ident)$/;

/** Whether a statement has a word of PostgreSQL's catalog. Only then is it worth parsing as PostgreSQL's SQL. */
export function mayBeOfCatalog(words: Word[]): boolean {
  if (words.length === 2 && is(words[1], "user")) return true;
  return words.some((word, at) => {
    const name = nameOf(word) ?? "";
    return names.test(name) || (is(words[at + 1], "(") && functions.test(name));
  });
}
