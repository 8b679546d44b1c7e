import { Fault } from "../../../../../../protocol/fault.js";
import type { Check } from "../../../../../platform/service.js";
import { CaptureRun } from "../changes/capture.js";
import type { ReadOptions } from "../definition.js";
import { MongoChanges } from "./capture.js";
import { Collection } from "./collection.js";
import { mongoFault } from "./connect.js";
import { CursorReader } from "./cursor.js";
import { type Reading, readWhole } from "./whole.js";

async function using<T>(
  options: ReadOptions,
  isDeployed: boolean | undefined,
  work: (collection: Collection) => Promise<T>,
): Promise<T> {
  let collection: Collection | undefined;
  try {
    collection = await Collection.open(options, isDeployed);
    return await work(collection);
  } catch (error) {
    throw mongoFault(error, options);
  } finally {
    await collection?.close();
  }
}

export function readMongo(given: Omit<Reading, "collection">): Promise<void> {
  const { options, context, source, emit } = given;
  return using(options, context.run.isDeployed, (collection) => {
    const reading = { ...given, collection };
    if (options.changes) return new CaptureRun(context, source, emit).read(new MongoChanges(collection, options));
    if (options.cursor === undefined) return readWhole(reading);
    const reader = new CursorReader(reading, options.cursor);
    return context.rereading ? reader.reread() : reader.read();
  });
}

async function checkIndex({ db, name }: Collection, cursor: string): Promise<string[]> {
  const indexes = await db.collection(name).indexes();
  if (cursor === "_id" || indexes.some(({ key }) => Object.keys(key)[0] === cursor)) return [];
  const create = `db.getCollection(${JSON.stringify(name)}).createIndex({ ${JSON.stringify(cursor)}: 1, _id: 1 })`;
  return [`Each run scans all of it, which this index would prevent: ${create}.`];
}

/** What `doctor` finds. */
export function checkMongo(options: ReadOptions, isDeployed?: boolean): Promise<Omit<Check, "subject">> {
  const { columns, time, cursor, changes } = options;
  const findings = using(options, isDeployed, async (collection) => {
    const description = await collection.check([cursor ?? [], columns ?? time ?? []].flat());
    await collection.first(collection.select());
    return [
      `The collection ${collection.name} can be read.`,
      ...(cursor !== undefined && description.type === "collection" ? await checkIndex(collection, cursor) : []),
      ...(changes ? [await new MongoChanges(collection, options).finding()] : []),
    ];
  });
  return findings.then(
    (found) => ({ ok: true, message: found.join(" ") }),
    (error: unknown) => {
      const { message, remedy } = Fault.from(error);
      return { ok: false, message, remedy };
    },
  );
}
