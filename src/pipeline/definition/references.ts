import { Fault } from "../../../protocol/fault.js";
import { suggestion } from "../../platform/text/suggest.js";
import type { Interval } from "../step.js";
import type { ParamDeclarations, ParamValue } from "./file-schema.js";
import type { Plan } from "./plan.js";

export interface Surroundings {
  env: NodeJS.ProcessEnv;
  secret(name: string): string | undefined;
  /** Throws for a secret or a variable that this pipeline may not use. */
  permit?(scope: "env" | "secret", name: string): void;
}

/** `numeric` marks a number whose digits are kept as text. */
interface Resolved {
  value: ParamValue;
  numeric?: boolean;
}

const reference = /\$?\$\{([^{}]*)\}/g;
const samples = { text: "text", integer: 1, number: 1, boolean: true, timestamp: "1970-01-01T00:00:00Z" };
const mistake = (message: string, remedy: string): Fault => new Fault("usage", "bad_parameter", message, remedy);

/** A time typed on the command line or in a parameter, in Unix milliseconds. UTC unless it says otherwise. */
export function parseInstant(text: string): number | undefined {
  const [, date, time = "00:00", zone = "Z"] =
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:\d\d)?)?$/.exec(text) ?? [];
  const ms = Date.parse(`${date}T${time}${zone}`);
  return Number.isNaN(ms) || !new Date(`${date}`).toISOString().startsWith(`${date}`) ? undefined : ms;
}

export function typedParam(name: string, type: ParamDeclarations[string]["type"], given: ParamValue): Resolved {
  const text = String(given);
  if (type === "text") return { value: text };
  if (type === "boolean" && /^(true|false)$/.test(text)) return { value: text === "true" };
  const instant = type === "timestamp" ? parseInstant(text) : undefined;
  if (instant !== undefined) return { value: new Date(instant).toISOString() };
  if ((type === "integer" && /^-?\d+$/.test(text)) || (type === "number" && /^-?\d+(\.\d+)?(e[+-]?\d+)?$/.test(text))) {
    return { value: String(Number(text)) === text ? Number(text) : text, numeric: true };
  }
  throw mistake(`Parameter ${name} must be of type ${type}, and ${text} is not.`, "Give it a value of that type.");
}

/** A value in SQL: escaped inside quotes, and a literal outside them. */
function inSql({ value, numeric }: Resolved, before: string): string {
  const open = before.replace(/'[^']*'|"[^"]*"/g, "").match(/['"]/)?.[0];
  if (open) return String(value).replaceAll(open, open + open);
  if (numeric || typeof value !== "string") return String(value).startsWith("-") ? `(${value})` : String(value);
  return `'${value.replaceAll("'", "''")}'`;
}

/** Resolves `${params.x}`, `${env.X}`, `${secret.x}` and `${interval.start}`. `$${` is a literal `${`. */
export class References {
  readonly hidden: Plan["hidden"] = [];
  usesInterval = false;

  /** With no `run`, as when a file is checked, a parameter without a default stands in by its type. */
  constructor(
    private readonly surroundings: Surroundings,
    private readonly declared: ParamDeclarations,
    private readonly run?: { params: Record<string, ParamValue>; interval: Interval },
  ) {}

  /** A text that is one whole reference takes its value's type. `${item.x}` is left for `map`. */
  fill(text: string, { sql = false, inMap = false } = {}): ParamValue {
    let whole: ParamValue | undefined;
    const filled = text.replace(reference, (match: string, path: string, at: number) => {
      if (match.startsWith("$$")) return match.slice(1);
      if (inMap && path.startsWith("item.")) {
        if (sql) throw mistake(`${match} cannot be used in SQL.`, "Join with the items instead.");
        return match;
      }
      const resolved = this.#resolve(path.trim());
      if (match === text && !sql) whole = resolved.value;
      return sql ? inSql(resolved, text.slice(0, at)) : String(resolved.value);
    });
    return whole ?? filled;
  }

  #resolve(path: string): Resolved {
    const [, scope, name = ""] = /^(\w+)\.([\w-]+)$/.exec(path) ?? [];
    if (scope === "params") return this.#param(name);
    if (scope === "interval" && (name === "start" || name === "end")) {
      this.usesInterval = true;
      return { value: new Date(this.run?.interval[name === "start" ? "from" : "to"] ?? 0).toISOString() };
    }
    if (scope !== "env" && scope !== "secret") {
      const known = ["params", "env", "secret"].map((other) => `${other}.${name}`);
      const remedy =
        "Use params.NAME, env.NAME, secret.NAME, interval.start or interval.end, or write $${ for a literal.";
      const hint = suggestion(path, [...known, "interval.start", "interval.end"]);
      throw mistake(`\${${path}} is not a reference.`, hint + remedy);
    }
    this.surroundings.permit?.(scope, name);
    const value = scope === "env" ? this.surroundings.env[name] : this.surroundings.secret(name);
    if (value === undefined) {
      const where =
        scope === "env" ? "the daemon's environment" : `secrets.yaml or HUBWARD_SECRET_${name.toUpperCase()}`;
      throw mistake(`\${${path}} is not set.`, `Set it in ${where}.`);
    }
    this.hidden.push([value, `\${${path}}`]);
    return { value };
  }

  #param(name: string): Resolved {
    const declared = Object.hasOwn(this.declared, name) ? this.declared[name] : undefined;
    if (!declared) {
      const remedy = `${suggestion(name, Object.keys(this.declared))}Declare it under \`params\`.`;
      throw mistake(`There is no parameter ${name}.`, remedy);
    }
    const given = this.run?.params[name] ?? declared.default ?? (this.run ? undefined : samples[declared.type]);
    if (given === undefined) throw mistake(`Parameter ${name} has no default.`, `Give it with --param ${name}=VALUE.`);
    return typedParam(name, declared.type, given);
  }
}
