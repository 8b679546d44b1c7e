import type { Write } from "../../../table/rows/write.js";
import { Misfit } from "../../../table/types.js";
import type { Decode } from "../../protobuf/decode.js";
import { type Cell, numberCells, type Point, Points } from "../../telemetry/points.js";
import type { Subscription } from "../settings.js";
import type { Born, EdgeNodes } from "./edge-nodes.js";
import { type Metric, payload, qualityOf, rebirthRequest, valueIn } from "./payload.js";

type Senders = Pick<EdgeNodes, "hear" | "alive" | "birth" | "death" | "bornOf">;
type Known = Map<string, Born[number]>;

const topicPattern = /^spBv1\.0\/([^/]+)\/(?:N(BIRTH|DATA|DEATH)\/([^/]+)|D(BIRTH|DATA|DEATH)\/([^/]+)\/([^/]+))$/;
/** Commands, and hosts' words about themselves. */
const passedOver = /^spBv1\.0\/(STATE\/[^/]+$|[^/]+\/[ND]CMD\/)/;
const isProtocol = (name: string): boolean => /^(bdSeq$|(Node|Device) Control\/)/.test(name);
const rebirthEveryMs = 30_000;
/** The year 2262, past which no row can be. */
const latestMs = 9.2e12;

function cellsOf(value: Cell | undefined): Point["cells"] {
  if (typeof value === "number" || typeof value === "bigint") return numberCells(value);
  return {
    [typeof value === "string" ? "value_text" : typeof value === "boolean" ? "value_boolean" : "value_bytes"]: value,
  };
}

/** Each metric with its whole name. A template's members are `template/member`, and its definition has no readings. */
function* flattened(metrics: Metric[], known: Known, write: Write, outer?: Metric): Generator<Metric> {
  for (const one of metrics) {
    const named = one.name && (outer ? outer.name && `${outer.name}/${one.name}` : one.name);
    const name = named || known.get(`#${one.alias}`)?.[0];
    write.spend(1 + ((name?.length ?? 0) >> 3));
    const whole = {
      ...one,
      name,
      timestamp: one.timestamp ?? outer?.timestamp,
      isHistorical: one.isHistorical ?? outer?.isHistorical,
    };
    if (one.templateValue?.isDefinition) continue;
    yield whole;
    if (one.templateValue) yield* flattened(one.templateValue.metrics ?? [], known, write, whole);
  }
}

/** Turns Sparkplug B messages into one row for each metric. They must be given in order, and each only once. */
export class SparkplugReader {
  /** Set while there is a connection. */
  publish?: (topic: string, payload: Buffer) => void;
  readonly #known = new WeakMap<Born, Known>();
  readonly #askedAt = new Map<string, number>();

  constructor(
    private readonly decode: Decode,
    private readonly senders: Senders,
  ) {}

  read(
    message: { topic: string; payload: Buffer; now: number },
    write: Write,
    { table = "", rebirth }: Pick<Subscription, "table" | "rebirth">,
  ): void {
    const { topic, now } = message;
    if (passedOver.test(topic)) return;
    const [group_id, kind, edge_node, device] = (topicPattern.exec(topic) ?? []).slice(1).filter(Boolean);
    if (!kind) throw new Misfit("its topic is none of Sparkplug B's");
    const { timestamp, metrics = [], seq } = this.decode(payload, message.payload, "a Sparkplug B payload");
    const edge = `${group_id}/${edge_node}`;
    const sender = device ? `${edge}/${device}` : edge;
    const counter = metrics.find(({ name }) => name === "bdSeq");
    const bdSeq = (counter?.longValue ?? counter?.intValue)?.toString();
    const heard = { table, at: timestamp && timestamp < latestMs ? Number(timestamp) : now, heardAt: now };
    const number = seq === undefined ? undefined : Number(seq % 256n);
    const [isBorn, isWill] = [kind === "BIRTH" && !device, kind === "DEATH" && !device];
    let needsBirth = !isWill && this.senders.hear(edge, { ...heard, seq: number }, isBorn);
    if (kind === "DEATH") {
      this.senders.death(sender, table, now, bdSeq);
      return;
    }
    if (device) this.senders.alive(sender, heard);
    if (kind === "BIRTH") {
      const born = [...flattened(metrics, new Map(), write)].flatMap(
        ({ name, alias, datatype }): Born => (name ? [[name, alias?.toString() ?? null, datatype ?? null]] : []),
      );
      this.senders.birth(sender, born, bdSeq);
    }

    const [known, points] = [this.#knownOf(sender), new Points(write)];
    for (const metric of flattened(metrics, known, write)) {
      const { name, alias } = metric;
      if (name && (metric.templateValue || isProtocol(name))) continue;
      needsBirth ||= !known.has(`:${name}`);
      points.add(table.split(".")[1] ?? "", () => {
        if (!name)
          throw new Misfit(`no birth has named alias ${alias}${rebirth ? "" : "; `rebirth: true` asks for one"}`);
        const value = valueIn(metric, metric.datatype || (known.get(`:${name}`)?.[2] ?? undefined));
        const marks = { quality: qualityOf(metric), historical: metric.isHistorical || undefined };
        const cells = { group_id, edge_node, device, metric: name, ...cellsOf(value), ...marks };
        return { time: (metric.timestamp || timestamp || BigInt(now)) * 1_000_000n, cells };
      });
    }
    if (needsBirth && rebirth && !isBorn) this.#ask(`spBv1.0/${group_id}/NCMD/${edge_node}`, now);
  }

  /** By `#alias` and by `:name`. */
  #knownOf(sender: string): Known {
    const born = this.senders.bornOf(sender) ?? [];
    const known: Known = this.#known.get(born) ?? new Map();
    if (known.size === 0) for (const one of born) known.set(`:${one[0]}`, one).set(`#${one[1]}`, one);
    this.#known.set(born, known);
    return known;
  }

  #ask(topic: string, now: number): void {
    if (Math.abs(now - (this.#askedAt.get(topic) ?? -Infinity)) < rebirthEveryMs) return;
    this.#askedAt.set(topic, now);
    this.publish?.(topic, rebirthRequest(now));
  }
}
