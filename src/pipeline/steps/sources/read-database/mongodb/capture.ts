// Change capture. The server keeps nothing for us: the resume token is in the step's state, and commits with the rows.
import { Fault } from "../../../../../../protocol/fault.js";
import {
  type CaptureRun,
  type ChangeSource,
  type Position as LogPosition,
  notReady,
  type Snapshot,
} from "../changes/capture.js";
import type { Stamp } from "../changes/change-log.js";
import type { ReadOptions } from "../definition.js";
import { type Element, elementAt } from "./bson.js";
import { byId, type Collection, type Description, type Greeting } from "./collection.js";
import { errors, numberOf } from "./connect.js";
import { DocumentLog } from "./document-log.js";
import { type Change, changesOf } from "./stream.js";

/** Numbers are decimal text. */
interface Position extends LogPosition {
  /** The collection's UUID, which a new one of the same name does not have. */
  uuid: string;
  /** The cluster time of the snapshot, or of the last change that is stored. */
  time: string;
  /** How many changes with that time are stored; none for the snapshot. */
  seq: number;
  token?: string;
  /** The server's process, which is another after a restart. */
  process?: string;
  /** Added to give `_position`, which must keep rising when a server is restored or replaced. */
  shift: string;
}

const ops: Record<string, Stamp["op"]> = { insert: "insert", update: "update", replace: "update", delete: "delete" };

const replaced = "it was dropped, renamed or replaced";

/** A cluster time itself passes the highest BIGINT in 2038. */
const positionOf = (time: bigint): bigint => (time >> 32n) * 1_000_000_000n + BigInt.asUintN(32, time);

const formatTime = (time: string): string => `${BigInt(time) >> 32n}:${BigInt.asUintN(32, BigInt(time))}`;

const hasPostImages = ({ options }: Description): boolean => options.changeStreamPreAndPostImages?.enabled === true;

/** The time of the last write that a majority holds. It throws where changes cannot be captured. */
function captureEnd({ name }: Collection, { msg, setName, lastWrite }: Greeting, { type }: Description): bigint {
  if (type !== "collection")
    throw notReady(
      `${name} is a ${type === "view" ? type : "time series"}, and has no change stream.`,
      "Use a cursor.",
    );
  if (msg === "isdbgrid")
    throw notReady(
      "Changes are not captured from a sharded cluster, where an _id need not be unique.",
      "Use a cursor.",
    );
  if (setName === undefined) {
    const remedy = "Set replication.replSetName, restart it and run rs.initiate(). One member is enough.";
    throw notReady("The server is not in a replica set, so it has no change streams.", remedy);
  }
  const end = lastWrite?.majorityOpTime?.ts.toBigInt();
  if (end) return end;
  const message = `The replica set ${setName} has no write yet that a majority of its members hold.`;
  throw new Fault("unavailable", "database_unreachable", message, "Check that its members are running.");
}

const withFloor = (position: Omit<Position, "floor">): Position => ({
  ...position,
  floor: `${positionOf(BigInt(position.time)) + BigInt(position.shift) + 1n}`,
});

export class MongoChanges implements ChangeSource<Position, bigint> {
  constructor(
    private readonly collection: Collection,
    private readonly options: ReadOptions,
  ) {}

  /** They are thrown where they are met, since a collection that is gone is a mistake at first, and later a gap. */
  async problems(): Promise<Fault[]> {
    return [];
  }

  async finding(): Promise<string> {
    const { description, time } = await this.#start([]);
    for await (const _ of changesOf(this.collection, time, time)) break;
    return hasPostImages(description)
      ? "Its changes can be read, with post-images."
      : "Its changes can be read. Without changeStreamPreAndPostImages, the log may show an update's later value.";
  }

  async preview(run: CaptureRun): Promise<void> {
    const log = new DocumentLog(run, this.options);
    await this.#copy(log, (await this.#start(log.unseen)).time, 0n);
  }

  async resume(run: CaptureRun, saved: Position | undefined): Promise<Position | undefined> {
    if (saved && saved.uuid === undefined) throw this.#gap(run, "the step read from somewhere else until now");
    return saved;
  }

  async snapshot(run: CaptureRun): Promise<Snapshot<Position, bigint>> {
    const log = new DocumentLog(run, this.options);
    const { description, time } = await this.#start(log.unseen);
    const copy = async (floor: bigint): Promise<Position> => {
      const shift = positionOf(time) >= floor ? 0n : floor - positionOf(time);
      // The truncate in front takes the rows of any earlier snapshot out of the current state.
      await log.add({ op: "truncate", position: positionOf(time) + shift, seq: 0, micros: null }, []);
      const isExact = await this.#copy(log, time, positionOf(time) + shift);
      const start = withFloor({ uuid: `${description.info.uuid}`, time: `${time}`, seq: 0, shift: `${shift}` });
      return isExact ? start : this.#follow(run, start, Infinity);
    };
    return { mark: time, copy };
  }

  follow(run: CaptureRun, position: Position): Promise<Position> {
    return this.#follow(run, position, this.options.chunk);
  }

  /** The collection is looked up first, so that if another takes its name meanwhile, the next run knows. */
  async #start(fields: string[]): Promise<{ description: Description; time: bigint }> {
    const description = await this.collection.check(fields);
    return { description, time: captureEnd(this.collection, await this.collection.hello(), description) };
  }

  /**
   * Copies the collection as it was at `time`. The server keeps such a view for five minutes by default, and before 8.0
   * has none of a capped collection. The rest is then read as it is, and false says that the changes since `time` must
   * be in the same commit to make it whole.
   */
  async #copy(log: DocumentLog, time: bigint, position: bigint): Promise<boolean> {
    const { collection } = this;
    const atClusterTime = new collection.mongodb.Timestamp(time);
    let last: Element | undefined;
    const read = async (more: object): Promise<void> => {
      const id = collection.remember(last);
      const find = id === undefined ? collection.select() : collection.select(collection.afterId(id));
      for await (const document of collection.find({ ...find, sort: byId, ...more })) {
        await log.add({ op: "snapshot", position, seq: 1, micros: null }, document);
        last = elementAt(document, "_id");
      }
      await log.flush();
    };
    try {
      await read({ readConcern: { level: "snapshot", atClusterTime } });
      return true;
    } catch (error) {
      if (!errors.noSnapshot.includes(numberOf(error))) throw error;
    }
    collection.session.advanceOperationTime(atClusterTime);
    await read({});
    return false;
  }

  async #follow(run: CaptureRun, saved: Position, chunk: number): Promise<Position> {
    const { collection } = this;
    const [greeting, description] = [await collection.hello(), await collection.describe()];
    if (!description || `${description.info.uuid}` !== saved.uuid) throw this.#gap(run, replaced);
    const end = captureEnd(collection, greeting, description);
    const position = { ...saved, process: greeting.topologyVersion?.processId.toString() };
    if (position.process !== saved.process && (await this.#lacksLastChange(saved)))
      throw this.#gap(run, "the server has gone back to an earlier state");

    const log = new DocumentLog(run, this.options);
    let [from, count] = [position.time, 0];
    const finish = async (): Promise<Position> => {
      await log.flush();
      if (count > 0) run.context.covered(run.name, formatTime(from), formatTime(position.time));
      [from, count] = [position.time, 0];
      return withFloor(position);
    };
    const hasImages = hasPostImages(description);
    const start = position.token ?? BigInt(position.time) + 1n;
    try {
      for await (const { token, change } of changesOf(
        collection,
        start,
        end,
        hasImages ? "whenAvailable" : "updateLookup",
      )) {
        if (change) {
          const op = ops[change.type];
          if (!op) throw this.#gap(run, replaced);
          // A transaction's changes have one time, and commit together.
          const isNext = `${change.time}` !== position.time;
          if (isNext && count >= chunk) {
            run.save(await finish());
            await run.context.checkpoint();
          }
          const seq = isNext ? 1 : position.seq + 1;
          Object.assign(position, { time: `${change.time}`, seq });
          const document =
            op === "delete" ? change.key : (change.document ?? (hasImages && (await this.#lookUp(run, change))));
          const stamp = { op, position: positionOf(change.time) + BigInt(position.shift), seq, micros: change.micros };
          // A document that cannot be found has been deleted since, and that change is still to come.
          if (document) await log.add(stamp, document);
          count++;
        }
        position.token = token;
      }
    } catch (error) {
      if (!errors.historyLost.includes(numberOf(error))) throw error;
      throw this.#gap(run, "the server's oplog no longer has the step's position");
    }
    return finish();
  }

  /** A server that was restored from its files has the same collection, and takes any token. */
  async #lacksLastChange({ time, seq }: Position): Promise<boolean> {
    if (seq === 0) return false;
    try {
      for await (const { change } of changesOf(this.collection, BigInt(time), BigInt(time))) if (change) return false;
      return true;
    } catch (error) {
      // The last change may be older than the oplog. The token then decides.
      if (errors.historyLost.includes(numberOf(error))) return false;
      throw error;
    }
  }

  /** For an update from before post-images were turned on, or whose image has expired. */
  async #lookUp(run: CaptureRun, { key, time }: Change): Promise<Element[] | undefined> {
    const { collection } = this;
    const id = collection.remember(elementAt(key, "_id"));
    if (id === undefined) throw this.#gap(run, "an update has no post-image, and its _id cannot be looked up");
    collection.session.advanceOperationTime(new collection.mongodb.Timestamp(time));
    return collection.first({ filter: { _id: { $eq: collection.recall(id) } } });
  }

  #gap(run: CaptureRun, cause: string): Fault {
    return run.gap(`the collection ${this.collection.name}`, cause);
  }
}
