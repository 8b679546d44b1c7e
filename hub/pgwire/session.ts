import { literal } from "../../src/sql/quote.js";
import type { Answers } from "./answers.js";
import { Named } from "./named.js";
import { Rows, typesIn } from "./rows.js";
import type { Select, Statement } from "./statement/statements.js";
import type { Word } from "./statement/words.js";
import type { Variables } from "./variables.js";
import { noticeResponse, sqlError } from "./wire/errors.js";
import { type Binding, utf8Of } from "./wire/messages.js";
import type { Wire } from "./wire/wire.js";

const mostUnreadBytes = 128 << 20;

export interface Prepared {
  /** Unset for an empty one. */
  statement?: Statement;
  /** The text that the client sent. */
  text: string;
  types: number[];
  /** The types of its columns, once the client has been told them. */
  promised?: string;
}

/** A statement with its values, or a cursor. */
export interface Portal {
  prepared: Prepared;
  binding: Binding;
  rows?: Rows;
  /** It outlives its transaction. */
  isHeld?: boolean;
}

/** A setting that only PostgreSQL has is looked up there. */
function settingQuery(name: string): Select {
  const sql =
    name === "all"
      ? "SELECT name, setting, short_desc AS description FROM pg_settings"
      : `SELECT current_setting(${literal(name)}) AS "${name.replaceAll('"', "")}"`;
  return { kind: "select", sql, start: 0, parameters: 0 };
}

function textOf({ kind, value }: Word, { values }: Binding): string {
  if (kind !== "parameter") return value;
  const bytes = values[Number(value) - 1];
  if (!bytes) throw sqlError("42P02", `The parameter $${value} has no value.`);
  return utf8Of(bytes);
}

/** What statements do. A transaction only groups them: each query sees the tables as they are when it starts. */
export class Session {
  status: "I" | "T" | "E" = "I";
  readonly statements = new Named<Prepared>("prepared statement", 1000, { missing: "26000", taken: "42P05" });
  readonly portals = new Named<Portal>("cursor", 64, { missing: "34000", taken: "42P03" }, ({ rows }) => rows?.close());

  constructor(
    private readonly wire: Wire,
    private readonly answers: Answers,
    readonly variables: Variables,
    /** This one and the others of its token. */
    private readonly siblings: () => Session[],
  ) {}

  /** An answer that has all been made has no slot, so nothing else bounds how many of them wait. */
  #refuseIfHoarding(rows: Rows): void {
    const portals = this.siblings().flatMap((session) => session.portals.all());
    if (portals.reduce((sum, portal) => sum + (portal.rows?.heldBytes ?? 0), 0) <= mostUnreadBytes) return;
    rows.close();
    throw sqlError(
      "53200",
      "This token has over 128 MiB of answers that it has not read.",
      "Read or close its cursors.",
    );
  }

  #refuseIfFailed(statement?: Statement): void {
    if (this.status === "E" && statement && !["commit", "rollback", "rollback to"].includes(statement.kind))
      throw sqlError("25P02", "The transaction has failed, and takes no statement until it ends.", "Send ROLLBACK.");
  }

  /** Without a binding, the rows only tell their shape. Unset for a statement that gives none. */
  async #rowsOf(prepared: Prepared, binding: Binding | undefined, signal: AbortSignal): Promise<Rows | undefined> {
    const { statement, types } = prepared;
    this.#refuseIfFailed(statement);
    if (statement?.kind === "set_config")
      return Rows.ofText("set_config", binding ? textOf(statement.value, binding) : "", binding?.binary ?? []);
    if (statement?.kind === "fetch") return this.open(this.portals.get(statement.name), signal);
    if (statement?.kind !== "select" && statement?.kind !== "show") return undefined;
    const value = statement.kind === "show" ? this.variables.get(statement.name) : undefined;
    if (statement.kind === "show" && value !== undefined)
      return Rows.ofText(statement.name, value, binding?.binary ?? []);
    const select = statement.kind === "show" ? settingQuery(statement.name) : statement;
    const { rows, notices } = await this.answers.open({ select, types, binding, signal });
    this.#refuseIfHoarding(rows);
    if (this.variables.wantsNotices) for (const notice of notices) this.wire.send(noticeResponse(notice, "NOTICE"));
    return rows;
  }

  /** Settles the types of a statement's parameters, and returns its RowDescription. */
  async describe(prepared: Prepared, signal: AbortSignal): Promise<Buffer | undefined> {
    const rows = await this.#rowsOf(prepared, undefined, signal);
    if (rows && prepared.statement?.kind === "select") {
      prepared.types = rows.parameters;
      prepared.promised = typesIn(rows.description).join();
    }
    return rows?.description;
  }

  /** Starts a portal's query, if it is one and has not started. */
  async open(portal: Portal, signal: AbortSignal): Promise<Rows | undefined> {
    const { prepared, binding } = portal;
    if (portal.rows) return portal.rows;
    const rows = await this.#rowsOf(prepared, binding, signal);
    if (prepared.statement?.kind === "fetch") {
      if (binding.binary.includes(true) && !this.portals.get(prepared.statement.name).binding.binary.includes(true))
        throw sqlError("0A000", "This cursor gives text.", "DECLARE it as a BINARY CURSOR.");
      return rows;
    }
    if (rows && prepared.statement?.kind === "select") {
      const types = typesIn(rows.description).join();
      prepared.promised ??= types;
      if (prepared.promised !== types) {
        rows.close();
        prepared.promised = undefined;
        // The client would misread the values. Drivers know these words and this routine, and prepare it again.
        const fault = sqlError("0A000", "cached plan must not change result type", "Prepare the statement again.");
        fault.details.routine = "RevalidateCachedQuery";
        throw fault;
      }
    }
    portal.rows = rows;
    return rows;
  }

  /** Returns the tag that completes it, or nothing if it stopped at `most` rows. */
  async execute(portal: Portal, statement: Statement, most: number, signal: AbortSignal): Promise<string | undefined> {
    this.#refuseIfFailed(statement);
    const rows = await this.open(portal, signal);
    switch (statement.kind) {
      case "select":
      case "show": {
        const count = await (rows as Rows).send(most, this.wire, signal);
        return count === most ? undefined : statement.kind === "show" ? "SHOW" : `SELECT ${count}`;
      }
      case "fetch":
      case "move": {
        const cursor = await this.open(this.portals.get(statement.name), signal);
        const count = await cursor?.send(statement.count, statement.kind === "fetch" ? this.wire : undefined, signal);
        return `${statement.kind.toUpperCase()} ${count ?? 0}`;
      }
      case "declare": {
        const { name, select, isHeld, isBinary } = statement;
        const prepared = { ...portal.prepared, statement: select };
        const cursor = { prepared, binding: { ...portal.binding, binary: [isBinary] }, isHeld };
        this.portals.add(name, cursor, this.sizeOf(cursor));
        await this.open(cursor, signal).catch((error: unknown) => {
          this.portals.remove(name);
          throw error;
        });
        return "DECLARE CURSOR";
      }
      case "set":
        this.#set(statement.name, statement.values, statement.isLocal);
        return statement.tag;
      case "set_config": {
        const { binding } = portal;
        this.#set(textOf(statement.name, binding).toLowerCase(), [textOf(statement.value, binding)], statement.isLocal);
        return `SELECT ${await (rows as Rows).send(Infinity, this.wire, signal)}`;
      }
      default:
        return this.#control(statement);
    }
  }

  #set(...setting: Parameters<Variables["set"]>): void {
    const warning = this.variables.set(...setting);
    if (warning) this.wire.send(noticeResponse(warning, "WARNING"));
  }

  sizeOf({ prepared, binding }: Portal): number {
    return binding.values.reduce((sum, value) => sum + 64 + (value?.length ?? 0), prepared.text.length);
  }

  #control(statement: Statement): string {
    switch (statement.kind) {
      case "begin":
        this.status = "T";
        this.variables.begin();
        return "BEGIN";
      case "rollback to":
        if (this.status === "E") this.status = "T";
        return "ROLLBACK";
      case "commit":
      case "rollback": {
        const isCommitted = statement.kind === "commit" && this.status !== "E";
        this.status = "I";
        this.endTransaction(isCommitted);
        return isCommitted ? "COMMIT" : "ROLLBACK";
      }
      case "close":
        this.portals.remove(statement.name);
        return "CLOSE CURSOR";
      case "deallocate":
        this.statements.remove(statement.name);
        return statement.name === undefined ? "DEALLOCATE ALL" : "DEALLOCATE";
      case "discard all":
        this.portals.remove();
        this.statements.remove();
        this.variables.resetAll();
        return "DISCARD ALL";
      case "reset all":
        this.variables.resetAll();
        return "RESET";
      default:
        return "tag" in statement ? statement.tag : "";
    }
  }

  endTransaction(isCommitted: boolean): void {
    this.variables.end(isCommitted);
    this.portals.removeWhere(({ isHeld }) => !isHeld);
  }
}
