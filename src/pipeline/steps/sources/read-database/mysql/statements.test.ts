import { expect, test } from "vitest";
import { effectOf } from "./statements.js";

const orders = { schema: "shop", table: "orders", ignoresCase: false };
const replaced = { alters: true, columns: "any" };

test.each([
  ["/* DROP TABLE x */ truncate `orders` -- all", { truncates: true }],
  ["SET STATEMENT lock_wait_timeout = 1 FOR TRUNCATE TABLE shop . orders", { truncates: true }],
  ["TRUNCATE other.orders", {}],
  ["TRUNCATE Orders", {}],
  ["/*!40000 ALTER TABLE `orders` DISABLE KEYS */", {}],
  ["ALTER TABLE orders ADD INDEX (a, b), COMMENT 'x, DROP a', ALGORITHM=INPLACE", {}],
  ["ALTER TABLE orders REORGANIZE PARTITION a, b INTO (PARTITION c VALUES LESS THAN (9))", {}],
  ["ALTER TABLE orders ADD a DECIMAL(6,2) DEFAULT NULL, ADD COLUMN `key` TIMESTAMP(3) NULL", { columns: 2 }],
  ["ALTER TABLE orders ADD a INT AFTER id", { columns: "any" }],
  ["ALTER TABLE orders ADD a INT NOT NULL", { columns: 1, alters: true }],
  ["ALTER TABLE orders ADD (a INT, b INT)", replaced],
  ["ALTER TABLE orders COMMENT 'x' ENGINE = BLACKHOLE", replaced],
  ["ALTER IGNORE TABLE orders ADD UNIQUE (a)", { alters: true }],
  ["ALTER TABLE orders ADD FOREIGN KEY (a) REFERENCES b (a) ON DELETE SET NULL", { alters: true }],
  ["ALTER TABLE orders DROP PARTITION a, b", { alters: true }],
  ["ALTER TABLE archive EXCHANGE PARTITION a WITH TABLE orders", replaced],
  ["ALTER TABLE fresh RENAME TO shop.orders", replaced],
  ["ALTER TABLE items RENAME COLUMN n TO orders, ADD FOREIGN KEY (a) REFERENCES orders (id)", {}],
  ["RENAME TABLE orders TO old, fresh TO orders", replaced],
  ["DROP DATABASE IF EXISTS shop", replaced],
  ["CREATE TABLE IF NOT EXISTS orders (id INT)", {}],
  ["INSERT IGNORE INTO orders VALUES (1)", { writes: "here" }],
  ["UPDATE items JOIN orders USING (id) SET n = 1", { writes: "here" }],
  ["REPLACE INTO checksums SELECT count(*) FROM orders", { writes: "elsewhere" }],
])("the effect of %s", (sql, effect) => {
  expect(effectOf(sql, "shop", orders)).toEqual(effect);
});

test("a statement in another database counts only if it names this one", () => {
  expect(effectOf("INSERT INTO mysql.heartbeat VALUES (1)", "mysql", orders)).toEqual({});
  expect(effectOf("DELETE FROM orders", "other", orders)).toEqual({});
  expect(effectOf("DELETE FROM SHOP.ORDERS", "other", { ...orders, ignoresCase: true })).toEqual({ writes: "here" });
});
