import { expect, test } from "vitest";
import { type Device, startDevice } from "../pipelines/fixture.js";

export interface Source {
  url: string;
  sql(text: string): unknown;
}

export const reading = (read_database: object): object[] => [{ read_database }, { write: "t.out" }];

/** Runs the pipeline `p`, and throws its error. */
export async function runOrThrow(device: Device, body?: object): Promise<void> {
  const { error } = await device.run("p", body);
  if (error) throw new Error(`${error.code}: ${error.message} ${error.remedy}`);
}

/** Makes the `number`th commit that has files fail, as a crash just before it would. */
export function failCommit(device: Device, number: number): void {
  const { node } = device;
  const { commit } = node;
  let count = 0;
  node.commit = (output) =>
    output.files.length > 0 && ++count === number ? Promise.reject(new Error("the power failed")) : commit(output);
}

/** What holds for every database. `source` is asked once for each test. */
export function databaseCases(source: () => Source, placeholder = "?"): void {
  async function setUp(
    table: string,
    columns: string,
    rows: string,
    options: object,
  ): Promise<Source & { device: Device }> {
    const { url, sql } = source();
    await sql(`CREATE TABLE ${table} (${columns}); INSERT INTO ${table} VALUES ${rows}`);
    const device = await startDevice();
    device.define("p", reading({ url, table, ...options }));
    return { url, sql, device };
  }
  const ids = async (device: Device): Promise<string> => (await device.column("t.out", "id")).join(" ");
  const keyed = "id INTEGER PRIMARY KEY, at INTEGER";

  test("a cursor is safe under ties, across chunks and across runs", async () => {
    const { sql, device } = await setUp("ties", keyed, "(5,1),(6,2),(7,2),(8,2),(9,2),(3,NULL)", {
      cursor: "AT",
      chunk: 2,
    });
    await runOrThrow(device);
    await sql("INSERT INTO ties VALUES (1,2),(10,2),(2,3)");
    await runOrThrow(device);
    await runOrThrow(device);
    expect(await ids(device)).toBe("5 6 7 8 9 1 10 2");
    expect(JSON.stringify(await device.status())).toContain("Rows whose at is null");
  });

  test("with no key, equal rows are each read once", async () => {
    const { sql, device } = await setUp("loose", "id INTEGER, at INTEGER", "(1,1),(1,1),(1,1),(2,1)", {
      cursor: "at",
      chunk: 1,
    });
    await runOrThrow(device);
    await sql("INSERT INTO loose VALUES (1,1),(3,2)");
    await runOrThrow(device);
    expect((await ids(device)).split(" ").sort().join(" ")).toBe("1 1 1 1 2 3");
  });

  test("a cursor past 2^53 keeps its last digit", async () => {
    const { sql, device } = await setUp("big", "id BIGINT PRIMARY KEY", "(9007199254740992),(9007199254740993)", {
      cursor: "id",
      chunk: 1,
    });
    await runOrThrow(device);
    await sql("INSERT INTO big VALUES (9007199254740994)");
    await runOrThrow(device);
    expect(await ids(device)).toBe("9007199254740992 9007199254740993 9007199254740994");
  });

  test("a whole read that fails goes on after its last commit", async () => {
    const { device } = await setUp("whole", keyed, "(1,0),(2,0),(3,0),(4,0),(5,0)", {
      chunk: 2,
      columns: ["at", "id"],
    });
    failCommit(device, 2);
    await expect(runOrThrow(device)).rejects.toThrow("the power failed");
    expect(await ids(device)).toBe("1 2");
    await runOrThrow(device);
    await runOrThrow(device);
    expect(await ids(device)).toBe("1 2 3 4 5 1 2 3 4 5");
  });

  test("another cursor, or a key that is not one, is refused by name", async () => {
    const { url, device } = await setUp("moved", keyed, "(1,7),(2,7),(3,7)", { cursor: "id" });
    await runOrThrow(device);
    device.define("p", reading({ url, table: "moved", cursor: "at" }));
    await expect(runOrThrow(device)).rejects.toThrow(/cursor_changed.*--reset/);
    device.define("p", reading({ url, table: "moved", key: "at", chunk: 2 }));
    await expect(runOrThrow(device, { reset: true })).rejects.toThrow("bad_key");
  });

  test("values stay values and names stay names", async () => {
    const { url, device } = await setUp("safe", "id INTEGER, name VARCHAR(20)", "(1,'a'),(2,'x'' OR ''1''=''1')", {});
    const query = `SELECT id FROM safe WHERE name = ${placeholder} -- a comment`;
    device.define("p", reading({ url, query, bind: ["x' OR '1'='1"], cursor: "id" }));
    await runOrThrow(device);
    expect(await ids(device)).toBe("2");
    device.define("p", reading({ url, table: 'safe"` WHERE 1=1 --' }));
    await expect(runOrThrow(device)).rejects.toThrow("database_error");
    device.define("p", reading({ url, table: "safe", cursor: "nam" }));
    await expect(runOrThrow(device)).rejects.toThrow("no_column");
  });
}
