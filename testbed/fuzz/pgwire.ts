import type net from "node:net";
import { Duplex } from "node:stream";
import { mayBeOfCatalog } from "../../hub/pgwire/catalog/signs.js";
import { translate } from "../../hub/pgwire/statement/dialect.js";
import { parameterOf } from "../../hub/pgwire/statement/parameters.js";
import { statementsIn } from "../../hub/pgwire/statement/statements.js";
import { wordsOf } from "../../hub/pgwire/statement/words.js";
import { Variables } from "../../hub/pgwire/variables.js";
import { greet } from "../../hub/pgwire/wire/greeting.js";
import { parseMessage } from "../../hub/pgwire/wire/messages.js";
import { Wire } from "../../hub/pgwire/wire/wire.js";
import { cString, field, frame, int16, int32, int64 } from "../../src/sql/results/postgres/frames.js";
import { scalars } from "../../src/sql/results/postgres/types.js";
import { bind, execute, opening, parse, startup } from "../pgwire/raw.js";
import type { Target } from "./fuzz.js";

/** A client that sends these bytes and leaves. */
function wireOf(bytes: Buffer): Wire {
  const socket = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  socket.on("end", () => setImmediate(() => socket.destroy()));
  socket.push(bytes);
  socket.push(null);
  return new Wire(socket as net.Socket);
}

const values: [oid: number, value: Buffer][] = [
  [scalars.numeric.oid, Buffer.concat([2, 0, 0x4000, 2, 12, 5000].map(int16))],
  [scalars.timestamptz.oid, int64(820_540_800_000_001n)],
  [scalars.date.oid, int32(9497)],
  [scalars.time.oid, int64(1n)],
  [scalars.interval.oid, Buffer.alloc(16, 1)],
  [scalars.int4.array, Buffer.concat([...[1, 1, scalars.int4.oid, 2, 1].map(int32), field(int32(7)), field(null)])],
  [scalars.bytea.oid, Buffer.from("the bytes of a picture, which may be anything at all ".repeat(3))],
];
const types = values.map(([oid]) => oid);

const statements = `BEGIN; SET LOCAL hubward.through TO '2h'; SET search_path = plant, "a b"; SHOW TIME ZONE;
  DECLARE c BINARY CURSOR WITH HOLD FOR SELECT /* a /* b */ */ E'\\'', $x$;$x$, '\\x00'::bytea, pg_catalog.abs($1::numeric)
  FROM db.plant.pumps WHERE v = ANY($2); FETCH 10 FROM c; SELECT set_config('statement_timeout', '1s', false) -- end`;

/** PostgreSQL's protocol: what is read before sign-in, the messages after it, and the statements in those. */
export function pgwireTargets(): Record<string, Target> {
  const settings = ["user", "anyone", "options", "-c hubward.through=2h --search-path=a\\ b", "application_name"];
  return {
    "pgwire-sign-in": {
      sample: Buffer.concat([
        opening(int16(1234), int16(5679)),
        startup(...settings, "the dashboard in the engine room, on the second screen from the left"),
        frame("p", cString("a token, as long as those that the hub gives out, or about")),
      ]),
      items: 1,
      async read(bytes) {
        const greeting = await greet(wireOf(bytes), undefined);
        if ("parameters" in greeting) new Variables(greeting.parameters).demand(0);
        return 1;
      },
    },
    "pgwire-messages": {
      sample: Buffer.concat([
        parse("a", "SELECT $1, $2, $3, $4, $5, $6, $7 FROM plant.pumps WHERE time > now() - INTERVAL 1 DAY", types),
        bind(
          "b",
          "a",
          values.map(([, value]) => value),
        ),
        ...[frame("D", cString("Pb")), execute("b", 1), frame("C", cString("Sa")), frame("S")],
      ]),
      items: 6,
      async read(bytes) {
        const wire = wireOf(bytes);
        for (let count = 1, oids: number[] = []; ; count++) {
          const { type, body } = await wire.readMessage(1 << 20);
          const message = parseMessage(type, body);
          if (message.type === "sync") return count;
          if (message.type === "parse") oids = message.types;
          if (message.type !== "bind") continue;
          const { values, binaryValues } = message.binding;
          for (const [at, value] of values.entries()) parameterOf(at + 1, oids[at] ?? 0, value, !!binaryValues[0]);
        }
      },
    },
    "pgwire-statements": {
      sample: Buffer.from(statements),
      items: 7,
      read(bytes) {
        const [text, variables] = [bytes.toString(), new Variables(new Map())];
        const all = statementsIn(text);
        for (const one of all) if (one.kind === "set") variables.set(one.name, one.values, one.isLocal);
        variables.demand(variables.timeoutMs);
        mayBeOfCatalog(wordsOf(text));
        translate(text, wordsOf(text), (number) => `$${number}`);
        return all.length;
      },
    },
  };
}
