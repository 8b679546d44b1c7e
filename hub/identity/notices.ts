import { closeBox } from "../../protocol/box.js";
import { type Greeting, type News, tagOf } from "../../protocol/notices.js";
import type { System } from "../../src/platform/system/system.js";
import type { HubKeys } from "./keys.js";
import type { Credentials } from "./registry.js";

/**
 * Gives the hub's latest word to a spoke, as JSON. `heard` has a tag for each topic that the spoke listens to. It is
 * asked at each contact, so it must be cheap.
 */
export type Speaker = (spoke: string, heard: Record<string, string>, epoch: string) => Promise<unknown>;

/** A file that goes with an order. */
export interface Enclosure {
  sha256: string;
  size: number;
  /** Its bytes from `offset` on. */
  read(offset: number): AsyncIterable<Buffer>;
  /** Notes that the spoke has been sent this many of its first bytes. */
  noteSent(bytes: number): Promise<void>;
}

/** An authenticated spoke, by either route. */
export interface Listener {
  spoke: string;
  epoch: string;
  greeting: Greeting;
  credentials: Credentials;
  /** The secret that it used, if the hub still knows that one. */
  secret: string | undefined;
}

/** What the hub has to tell its spokes. It rides in their receipts, since only they can open a connection. */
export class Notices {
  readonly #speakers = new Map<string, Speaker>();
  #enclosures?: (spoke: string) => Promise<Enclosure[]>;

  constructor(
    private readonly system: System,
    private readonly keys: HubKeys,
  ) {}

  /** `undefined` from the speaker says nothing, and leaves the spoke with what it last heard. */
  provide(topic: string, speaker: Speaker): void {
    this.#speakers.set(topic, speaker);
  }

  enclose(source: (spoke: string) => Promise<Enclosure[]>): void {
    this.#enclosures = source;
  }

  /** The files of the orders that a spoke has been given and has not answered. */
  async enclosuresFor(spoke: string): Promise<Enclosure[]> {
    return (await this.#enclosures?.(spoke)) ?? [];
  }

  async newsFor({ spoke, epoch, greeting, credentials, secret }: Listener): Promise<News> {
    const { hub_key, box_key, heard = {} } = greeting;
    const news: News = {};
    for (const [topic, tag] of Object.entries(heard)) {
      const body = await this.#speakers.get(topic)?.(spoke, heard, epoch);
      if (body !== undefined && tagOf(JSON.stringify(body)) !== tag) news.notices = { ...news.notices, [topic]: body };
    }
    if (box_key && secret !== undefined && secret !== credentials.secret) {
      const boxed = closeBox(Buffer.from(credentials.secret), box_key, this.system.random).toString("base64url");
      news.new_secret = { replaces: tagOf(secret), boxed };
    }
    const { tag, signing, sealKey } = await this.keys.newest();
    if (hub_key !== undefined && hub_key !== tag) news.new_keys = { public_key: signing.publicKey, seal_key: sealKey };
    return news;
  }
}
