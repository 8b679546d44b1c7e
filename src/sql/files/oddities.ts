import type { Columns } from "./columns.js";
import type { Field } from "./fields.js";

/** Says where a field's values are not where its name would suggest. The name of its file ends each sentence. */
export function odditiesOf(columns: Columns, field: Field): string[] {
  const { main, beside } = columns.place(field);
  const column = beside ?? main;
  if (!column || field.values === "none") return [];
  const { name, type, clash_of, pinned } = column;
  const findings = field.rounded ? [`${name} is rounded, since it is a decimal of over 38 digits in`] : [];
  const are = `They are ${field.type} in`;
  if (main && beside) findings.push(`any values of ${main.name} that do not fit ${main.type} are in ${name}. ${are}`);
  else if (beside || clash_of !== null)
    findings.push(`the values of ${clash_of ?? field.name} are in ${name} where their type clashes. ${are}`);
  else if (type === "VARCHAR" && field.type !== "VARCHAR" && !pinned)
    findings.push(`${name} is text because its files differ. It is ${field.type} in`);
  return findings;
}
