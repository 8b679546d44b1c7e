import type { ClientSession, Db, Document, MongoClient } from "mongodb";
import { Fault } from "../../../../../../protocol/fault.js";
import { driver } from "../../../../../platform/driver.js";
import { suggestion } from "../../../../../platform/text/suggest.js";
import { asBuffer } from "../../../../../table/column.js";
import { parseInstant } from "../../../../definition/references.js";
import { badStatement } from "../database.js";
import type { ReadOptions } from "../definition.js";
import { documentOf, type Element, elementsOf } from "./bson.js";
import { connectMongo, type Driver } from "./connect.js";

/** The fields of a `find` command. */
export interface Find extends Document {
  filter?: Document;
  /** A `Map`, since an object would put a numeric name first. */
  sort?: Map<string, 1 | -1>;
}

/** What `listCollections` tells. */
export interface Description {
  type: "collection" | "view" | "timeseries";
  info: { uuid?: { toString(): string } };
  options: { collation?: object; changeStreamPreAndPostImages?: { enabled: boolean } };
}

/** What `hello` tells. */
export interface Greeting {
  setName?: string;
  msg?: "isdbgrid";
  topologyVersion?: { processId: { toString(): string } };
  lastWrite?: { lastWriteDate?: Date; majorityWriteDate?: Date; majorityOpTime?: { ts: { toBigInt(): bigint } } };
}

/** The driver holds some kilobytes for each document of a reply, and a reply can have 16 MB of small ones. */
export const batchSize = 1000;
const maxLagMs = 60_000;

export const byId = new Map([["_id", 1 as const]]);

/** The step's collection, on an open connection. Nothing here writes or sets anything on the server. */
export class Collection {
  readonly db: Db;
  readonly name: string;
  /** Each read in it sees all that the ones before it saw, even on another member. */
  readonly session: ClientSession;

  private constructor(
    readonly mongodb: Driver,
    private readonly client: MongoClient,
    private readonly options: ReadOptions,
  ) {
    this.db = client.db();
    this.name = options.table ?? "";
    this.session = client.startSession({ causalConsistency: true });
  }

  static async open(options: ReadOptions, isDeployed?: boolean): Promise<Collection> {
    const mongodb = (await driver("mongodb", import("mongodb"))).default;
    return new Collection(mongodb, await connectMongo(mongodb, options, isDeployed), options);
  }

  /** While a majority of the members lack the latest writes, finding nothing new would prove nothing. */
  async hello(): Promise<Greeting> {
    const greeting: Greeting = await this.db.command({ hello: 1 }, { readPreference: this.client.readPreference });
    const { lastWriteDate = 0, majorityWriteDate = 0 } = greeting.lastWrite ?? {};
    if (Number(lastWriteDate) - Number(majorityWriteDate) <= maxLagMs) return greeting;
    const message = `Most members of the replica set ${greeting.setName} lack its last minute of writes.`;
    throw new Fault("unavailable", "database_unreachable", message, "Check its members with rs.status().");
  }

  async describe(): Promise<Description | undefined> {
    const { readPreference } = this.client;
    const [found] = await this.db.listCollections({ name: this.name }, { readPreference }).toArray();
    return found as Description | undefined;
  }

  /** To MongoDB a mistyped name is only an empty collection, or a field that is not set. */
  async check(fields: string[]): Promise<Description> {
    const description = await this.describe();
    if (!description) {
      const names = (await this.db.listCollections({}, { nameOnly: true }).toArray()).map(({ name }) => name);
      const message = `The database ${this.db.databaseName} has no collection ${this.name}.`;
      const remedy = `${suggestion(this.name, names)}Correct the step's table, or the database in its URL.`;
      throw new Fault("usage", "database_error", message, remedy);
    }
    for (const field of fields) {
      if (await this.first({ filter: { [field]: { $exists: true } } })) continue;
      const names = (await this.first({}))?.map(({ name }) => name);
      if (!names) break;
      const message = `No document of ${this.name} has the field ${field}. One has ${names.slice(0, 30).join(", ")}.`;
      throw new Fault("usage", "no_column", message, `${suggestion(field, names)}Correct the step's options.`);
    }
    return description;
  }

  /** Whether `_id` tells documents apart. It need not in a view, in a time series, or across shards. */
  async hasKey({ type }: Description): Promise<boolean> {
    return (await this.hello()).msg !== "isdbgrid" && type === "collection";
  }

  /** The part of a `find` for the wanted fields of the documents that meet `match` and these conditions. */
  select(...conditions: Document[]): Find {
    return this.selectMatching(this.options.match, conditions);
  }

  selectMatching(match: ReadOptions["match"], conditions: Document[]): Find {
    const { columns, cursor } = this.options;
    const all = [...(match ? [this.#filterOf(match)] : []), ...conditions];
    const roots = columns && [...columns, cursor ?? "_id"].map((path) => [path.split(".")[0], 1]);
    return { filter: all.length > 0 ? { $and: all } : {}, ...(roots && { projection: Object.fromEntries(roots) }) };
  }

  /** Reads only what a majority of the members hold, since a failover can undo the rest. */
  async *find(find: Find): AsyncGenerator<Element[]> {
    const cursor = this.db.runCursorCommand(
      { find: this.name, readConcern: { level: "majority" }, ...find },
      { raw: true, readPreference: this.client.readPreference, session: find.readConcern ? undefined : this.session },
    );
    for await (const document of cursor.setBatchSize(batchSize)) yield elementsOf(asBuffer(document));
  }

  async first(find: Find): Promise<Element[] | undefined> {
    for await (const document of this.find({ ...find, limit: 1, singleBatch: true })) return document;
    return undefined;
  }

  /** A value as text for the step's state, unless the driver would send it back as another value. */
  remember(element?: Element): string | undefined {
    if (!element) return undefined;
    const text = documentOf(element).toString("base64");
    try {
      const again = this.mongodb.BSON.serialize({ v: this.recall(text) });
      return asBuffer(again).toString("base64") === text ? text : undefined;
    } catch {
      return undefined;
    }
  }

  recall(text: string): unknown {
    return this.mongodb.BSON.deserialize(Buffer.from(text, "base64"), { promoteValues: false, bsonRegExp: true }).v;
  }

  /** A plain `$gt` would find only the IDs of one type. */
  afterId(id: string): Document {
    return { $expr: { $gt: ["$_id", { $literal: this.recall(id) }] } };
  }

  close(): Promise<void> {
    return this.client.close();
  }

  /** The driver would read a date with no zone in the device's own, and one that is no date as 1970. */
  #filterOf(match: object): Document {
    const text = JSON.stringify(match, (key, value: unknown) => {
      if (key !== "$date" || typeof value !== "string") return value;
      const ms = parseInstant(value);
      if (ms !== undefined) return { $numberLong: `${ms}` };
      throw badStatement(`The $date ${value} in \`match\` is not a time such as 2026-03-04T05:06:07Z.`);
    });
    return this.mongodb.BSON.EJSON.parse(text, { relaxed: false });
  }
}
