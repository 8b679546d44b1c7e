import { z } from "zod";
import { type Greeting, type News, tagOf, type Vitals, vitalsLimits } from "../../protocol/notices.js";
import type { BaseNode } from "../platform/module.js";
import { version } from "../platform/package.js";
import { Mutex } from "../platform/system/mutex.js";
import { Declarer } from "./declarer.js";
import { Downloads } from "./downloads.js";
import { Fact } from "./fact.js";
import type { Identity } from "./identity.js";
import { Renewals } from "./renewals.js";

const heardFact = new Fact("notices_heard", z.record(z.string(), z.string()));

/** All that passes between a sender and its hub beside data, by link and by drive alike. */
export class Notices {
  readonly #listeners = new Map<string, (body: unknown) => Promise<void>>();
  readonly #conditions = new Map<string, () => Promise<boolean>>();
  readonly #mutex = new Mutex();
  readonly #settling: ((online?: AbortSignal) => Promise<void>)[] = [];
  readonly downloads: Downloads;

  private constructor(
    private readonly node: BaseNode,
    private readonly identity: Identity,
    readonly renewals: Renewals,
    readonly declarer: Declarer,
    private heard: Record<string, string>,
  ) {
    this.downloads = new Downloads(node);
  }

  static async open(node: BaseNode, identity: Identity): Promise<Notices> {
    return new Notices(
      node,
      identity,
      await Renewals.open(node, identity),
      await Declarer.open(node),
      (await heardFact.read(node.db)) ?? {},
    );
  }

  /**
   * Hears the hub's latest word on a topic whenever it changes. A notice can come twice, and an older one can come
   * late on a drive. If `listener` throws, the notice comes again. Asking for a topic costs bytes at each contact,
   * which `isWanted` can spare.
   */
  on<T>(
    topic: string,
    schema: z.ZodType<T>,
    listener: (body: T) => Promise<void>,
    isWanted?: () => Promise<boolean>,
  ): void {
    if (isWanted) this.#conditions.set(topic, isWanted);
    this.#listeners.set(topic, async (body) => {
      const parsed = schema.safeParse(body);
      if (parsed.success) await listener(parsed.data);
      else this.node.log.warn({ topic }, "a notice from the hub is in a form that this version cannot read");
    });
  }

  /** `wait` returns once a listener has done all that it can do now of what it was told. */
  onSettling(wait: (online?: AbortSignal) => Promise<void>): void {
    this.#settling.push(wait);
  }

  /** For a command that must not end before the orders that it brought have been carried out. `online` lets it call the hub. */
  async settled(online?: AbortSignal): Promise<void> {
    for (const wait of this.#settling) await wait(online);
  }

  async greeting(): Promise<Greeting> {
    const { hub, box } = this.identity;
    const heard: Record<string, string> = {};
    for (const topic of this.#listeners.keys())
      if ((await this.#conditions.get(topic)?.()) ?? true) heard[topic] = this.heard[topic] ?? "";
    return {
      hub_key: tagOf(hub.publicKey),
      box_key: Buffer.from(box.publicKey).toString("base64url"),
      heard,
      vitals: await this.#vitals(),
    };
  }

  /** Acts on a receipt that `signer` was found to have signed. A failure here must not undo the delivery. */
  take(news: News, signer: string): Promise<void> {
    const { log, db } = this.node;
    return this.#mutex.run(async () => {
      await this.renewals.take(news, signer).catch((err: unknown) => log.error({ err }, "cannot save a rotation"));
      for (const [topic, body] of Object.entries(news.notices ?? {})) {
        try {
          await this.#listeners.get(topic)?.(body);
          const heard = { ...this.heard, [topic]: tagOf(JSON.stringify(body)) };
          await heardFact.write(db, heard);
          this.heard = heard;
        } catch (err) {
          log.error({ err, topic }, "cannot act on a notice from the hub");
        }
      }
    });
  }

  async #vitals(): Promise<Vitals> {
    const vitals: Vitals = { version, disk: this.node.system.disk.space(this.node.dir) };
    const problems: string[] = [];
    for (const service of this.node.services) {
      const { problems: own = [], ...more } = (await service.vitals?.()) ?? {};
      Object.assign(vitals, more);
      problems.push(...own);
    }
    const told = problems.slice(0, vitalsLimits.problems).map((text) => text.slice(0, vitalsLimits.problemLength));
    return { ...vitals, ...(told.length > 0 && { problems: told }) };
  }
}
