import type { Node } from "../../src/platform/module.js";
import type { TestNode } from "../harness/nodes.js";

type Headers = Record<string, string>;
export type Post = (route: string, body: string | Uint8Array, headers?: Headers) => Promise<Response>;

/** Posts to a daemon over the network, with a new write token. */
export async function writerTo(target: TestNode<Node>): Promise<Post> {
  const token = await target.node.tokens.add(`writer-${target.system.random(4).toString("hex")}`, "write");
  return (route, body, headers) =>
    fetch(target.url + route, {
      method: "POST",
      body,
      // Some tests restart the node, which would leave a kept connection dead.
      headers: { authorization: `Token ${token}`, connection: "close", ...headers },
    });
}

/** A query's rows, with every value as the text that the hub gives, so that no digit is lost on the way. */
export async function textRows(hub: TestNode<Node>, sql: string): Promise<(string | null)[][]> {
  const body = { sql: `SELECT COLUMNS(*)::VARCHAR FROM (${sql})` };
  return (await hub.call<{ data: (string | null)[][] }>("POST", "/api/v1/query", body)).data;
}

/** Numbers from 0 to 1, the same for the same seed. */
export function seeded(seed: number): () => number {
  let state = seed;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}
