import { sha256 } from "../../../../../../protocol/crypto.js";
import type { Batch } from "../../../../../table/batch.js";
import type { StepContext } from "../../../../step.js";
import { positionKey, type ReadOptions } from "../definition.js";
import { savedPosition, wholeRead } from "../position.js";
import { elementAt } from "./bson.js";
import { byId, type Collection } from "./collection.js";
import { Documents } from "./documents.js";

/** What each way of reading works with. */
export interface Reading {
  collection: Collection;
  options: ReadOptions;
  context: StepContext;
  /** Its name in the ledger. */
  source: string;
  emit(batch: Batch): Promise<void>;
}

/** Reads in the order of `_id`, so that a document comes once however it changes, and a failed run can go on. */
export async function readWhole({ collection, options, context, source, emit }: Reading): Promise<void> {
  const of = `${wholeRead} ${sha256(JSON.stringify([source, options.columns, options.match])).slice(0, 8)}`;
  const position = savedPosition<{ of: string; id: string }>(context, of);
  const documents = new Documents(options, context.state);
  const hasKey = await collection.hasKey(await collection.check(documents.unseen));
  const find = position ? collection.select(collection.afterId(position.id)) : collection.select();
  let count = 0;
  for await (const document of collection.find(hasKey ? { ...find, sort: byId } : find)) {
    const id = hasKey && ++count >= options.chunk && collection.remember(elementAt(document, "_id"));
    if (documents.add(document) || id) await emit(documents.take());
    if (!id) continue;
    count = 0;
    context.state.set(positionKey, { of, id });
    await context.checkpoint();
  }
  await emit(documents.take());
  context.state.delete(positionKey);
  context.covered(source);
}
