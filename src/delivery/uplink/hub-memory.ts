import { z } from "zod";
import { memoId, memoLimits } from "../../../protocol/compact/envelope.js";
import type { BaseNode } from "../../platform/module.js";
import { Fact } from "../fact.js";

const remembered = z.object({
  /** The writers that the hub has, by its last signed word. Null if it takes no compact wire. Unset if unknown. */
  writers: z.array(z.number()).nullish(),
  /** The spoke's key that this is about. */
  key: z.string().optional(),
  /** The memos that the hub keeps, oldest first. */
  contacts: z.array(z.object({ text: z.string(), at: z.number() })).default([]),
  schemas: z.array(z.string()).default([]),
});
type Remembered = z.infer<typeof remembered>;
const fact = new Fact("hub_memory", remembered);

/** Together well under what a hub keeps. */
const most = { contacts: 8, schemas: memoLimits.count / 2 };
/** Numbers and hashes drift away from a memo's, so it is renewed now and then. */
const renewMs = 86_400_000;
const shapeOf = (contact: string): string => contact.replace(/[0-9a-f]{16,}|\d+/g, "");

/** What the hub can do, and what it need not be told again. It is written to disk only when it changes. */
export class HubMemory {
  private constructor(
    private readonly node: BaseNode,
    private readonly key: string,
    private known: Remembered,
  ) {}

  static async open(node: BaseNode, key: string): Promise<HubMemory> {
    const stored = await fact.read(node.db);
    return new HubMemory(node, key, stored?.key === key ? stored : remembered.parse({}));
  }

  get writers(): Remembered["writers"] {
    return this.known.writers;
  }

  /** The memo to code a contact by, and whether the contact should become one itself. */
  memoFor(contact: string): { memo: string | undefined; remember: boolean } {
    const shape = shapeOf(contact);
    const like = this.known.contacts.find(({ text }) => shapeOf(text) === shape);
    const isFresh = like && Math.abs(this.node.system.clock.now() - like.at) < renewMs;
    return { memo: (like ?? this.known.contacts.at(-1))?.text, remember: !isFresh };
  }

  hasSchema(schema: Uint8Array): boolean {
    return this.known.schemas.includes(memoId(schema));
  }

  /** Call these only for what a verified receipt has shown. */
  setWriters(writers: number[] | null): Promise<void> {
    return this.#change(writers ? { writers } : { writers, contacts: [], schemas: [] });
  }

  addContact(text: string): Promise<void> {
    const others = this.known.contacts.filter((other) => shapeOf(other.text) !== shapeOf(text));
    return this.#change({ contacts: [...others, { text, at: this.node.system.clock.now() }].slice(-most.contacts) });
  }

  async addSchema(schema: Uint8Array): Promise<void> {
    if (schema.length > memoLimits.bytes || this.hasSchema(schema)) return;
    await this.#change({ schemas: [...this.known.schemas, memoId(schema)].slice(-most.schemas) });
  }

  forget(): Promise<void> {
    return this.#change({ writers: undefined, contacts: [], schemas: [] });
  }

  async #change(change: Partial<Remembered>): Promise<void> {
    this.known = { ...this.known, ...change, key: this.key };
    // This only saves bytes, so a full disk must not keep a receipt from being applied.
    await fact
      .write(this.node.db, this.known)
      .catch((err: unknown) => this.node.log.warn({ err }, "cannot save what the hub remembers"));
  }
}
