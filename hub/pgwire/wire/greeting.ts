import type tls from "node:tls";
import { cString, frame, int32 } from "../../../src/sql/results/postgres/frames.js";
import { sqlError, violation } from "./errors.js";
import { Fields, parseOpening } from "./messages.js";
import type { Wire } from "./wire.js";

/** PostgreSQL's own limit on a first message. */
const openingBytes = 10_000;
const passwordBytes = 1024;

export type Greeting = { cancels: string } | { parameters: Map<string, string>; password: string };

/** All that is read before the client is known: at most four small messages. */
export async function greet(wire: Wire, context: tls.SecureContext | undefined): Promise<Greeting> {
  const asked = new Set<string>();
  for (;;) {
    const opening = parseOpening(await wire.readBody(openingBytes));
    if (opening.type === "cancel") return { cancels: opening.key };
    if (opening.type !== "start") {
      if (asked.has(opening.type)) throw violation("encryption is asked for twice");
      asked.add(opening.type);
      if (opening.type === "tls" && context) wire.encrypt(context);
      else wire.send(Buffer.from("N"));
      continue;
    }
    if (context && !asked.has("tls"))
      throw sqlError("28000", "This hub takes only encrypted connections.", "Connect with sslmode=verify-full.");
    const { minor, parameters } = opening;
    const extensions = [...parameters.keys()].filter((name) => name.startsWith("_pq_."));
    if (minor > 0 || extensions.length > 0)
      wire.send(frame("v", int32(3 << 16), int32(extensions.length), ...extensions.map(cString)));
    for (const name of extensions) parameters.delete(name);
    // The hub keeps only a token's hash, so it can check nothing but the token itself.
    wire.send(frame("R", int32(3)));
    const { type, body } = await wire.readMessage(passwordBytes);
    if (type !== "p") throw violation("a password was expected");
    return { parameters, password: new Fields(body).text() };
  }
}
