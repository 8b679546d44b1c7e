import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { hasShared, shared } from "../harness/fixture.js";
import { Site } from "../harness/site.js";
import { findDebianFile, findProgram } from "../services/programs.js";
import { Server } from "../services/server.js";
import { Door, rowsOf } from "./fixture.js";

const nab = {
  ambient_temperature_system_failure: [7267, "517718.758"],
  machine_temperature_system_failure: [22695, "1950101.877"],
  occupancy_6005: [2380, "10698.450"],
  speed_6005: [2500, "204767.000"],
};
const tables = Object.keys(nab);
const sums = Object.values(nab).map((sum) => sum.join(" "));
const sumOf = (table) => `SELECT count(*), sum(value)::DECIMAL(18,3) FROM nab.${table}`;

describe.skipIf(!hasShared)("over TLS, each client lists the tables and gets the NAB sums", () => {
  const site = new Site();
  let door: Door;
  let ca: string;

  beforeAll(async () => {
    const { certificate, key } = await new Server(site).makeCertificate();
    ca = certificate;
    door = await Door.open(site, { settings: { "tls.cert": certificate, "tls.key": key } });
    for (const table of tables) {
      const select = `SELECT timestamp::TIMESTAMPTZ AS time, value::DOUBLE AS value FROM '${shared}/data/nab/${table}.csv'`;
      await door.deliver("mill", `nab/${table}/all.parquet`, select);
    }
  });
  afterAll(() => site.close());

  async function run(program, args, input = "") {
    const to = { PGHOST: "127.0.0.1", PGPORT: `${door.port}`, PGUSER: "anyone", PGPASSWORD: door.hub.adminToken };
    const env = { ...process.env, ...to, PGSSLMODE: "verify-full", PGSSLROOTCERT: ca };
    const running = promisify(execFile)(program, args, { env });
    running.child.stdin.on("error", () => {}).end(input);
    return (await running).stdout.trim().split("\n");
  }
  const script = (name) => path.join(import.meta.dirname, "clients", name);

  test("psql", async () => {
    const program = findProgram({ name: "psql", debian: "postgresql-client", conda: "postgresql" });
    const psql = (...commands) => run(program, ["-XAtF ", "-v", "ON_ERROR_STOP=1"], commands.join("\n"));
    expect(await psql("\\dt")).toEqual(tables.map((table) => `nab ${table} table postgres`));
    expect((await psql("\\d nab.speed_6005")).map((line) => line.trim())).toEqual([
      ...["time timestamp with time zone", "value double precision", "_spoke text", "_artifact text"],
    ]);
    expect(await psql("\\l")).toEqual([expect.stringMatching(/^anyone /)]);
    expect(await psql(...tables.map((table) => `${sumOf(table)};`))).toEqual(sums);
  });

  test("node-postgres, which is refused without TLS", async () => {
    await expect(door.connect()).rejects.toMatchObject({ code: "28000" });
    const client = await door.connect({ ssl: { ca: fs.readFileSync(ca), host: "127.0.0.1" } });
    const listing = "SELECT table_name FROM information_schema.tables WHERE table_schema = $1 ORDER BY 1";
    expect((await rowsOf(client, listing, ["nab"])).flat()).toEqual(tables);
    for (const [at, table] of tables.entries())
      expect((await rowsOf(client, sumOf(table)))[0].join(" ")).toBe(sums[at]);
  });

  test("psycopg, with SQLAlchemy and pandas", async () => {
    const python = findProgram({
      name: "python",
      conda: "psycopg",
      condaExtras: ["sqlalchemy", "pandas"],
      onlyOwn: true,
    });
    expect(await run(python, [script("sums.py"), `${shared}/data/nab`])).toEqual(
      tables.map((table, at) => `${table} ${sums[at]}`),
    );
  });

  test("JDBC", async () => {
    const jar = findDebianFile("/usr/share/java/postgresql.jar", "libpostgresql-jdbc-java");
    const java = path.join(path.dirname(findProgram({ name: "javac", debian: "default-jdk-headless" })), "java");
    const url = `jdbc:postgresql://127.0.0.1:${door.port}/fleet?sslmode=verify-full&sslrootcert=${ca}`;
    const flags = ["-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Duser.timezone=Asia/Tokyo", "-cp", jar];
    expect(await run(java, [...flags, script("Sums.java"), url])).toEqual(
      tables.map((table, at) => `${table} timestamptz,float8,text,text ${sums[at]}`),
    );
  });

  test("ODBC", async () => {
    findDebianFile("/usr/share/psqlodbc/odbcinst.ini.template", "odbc-postgresql");
    const isql = findProgram({ name: "isql", debian: "unixodbc" });
    const to = `Driver=PostgreSQL Unicode;Server=127.0.0.1;Port=${door.port};Database=fleet;SSLmode=verify-full`;
    const ask = (...lines) =>
      run(
        isql,
        ["-b", "-v", "-d ", "-k", `${to};ConnSettings=SET search_path TO nab;Uid=anyone;Pwd=${door.hub.adminToken}`],
        `${lines.join("\n")}\n`,
      );
    const listed = (await ask("help")).map((line) => line.split(" "));
    expect(listed.filter(([, schema]) => schema === "nab").map(([, , name]) => name)).toEqual(tables);
    expect((await ask("help speed_6005")).map((line) => line.split(" ")[3])).toEqual([
      "time",
      "value",
      "_spoke",
      "_artifact",
    ]);
    expect(await ask(...tables.map(sumOf))).toEqual(sums);
  });
});
