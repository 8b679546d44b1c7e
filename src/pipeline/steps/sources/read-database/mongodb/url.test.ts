import { expect, test } from "vitest";
import { reachOfDatabase } from "../url.js";

test("a URL reaches each of its hosts", () => {
  expect(reachOfDatabase("mongodb://me:a%40b@one,two:1,[::1]/shop?replicaSet=x&tls=true")).toEqual(
    ["one:27017", "two:1", "[::1]:27017"].map((host) => ({ url: `tcp://${host}` })),
  );
});

test.each([
  "mongodb+srv://one.example.invalid/shop",
  "mongodb://one,%2Ftmp%2Fmongodb.sock/shop",
  "mongodb://one/shop?proxyHost=two",
  "mongodb://one/shop?tlsCAFile=ca.pem",
  "mongodb://one/shop?authMechanism=MONGODB-AWS",
  "mongodb://one/shop?appName=@two",
  `mongodb://one/shop?appName=\${item.name}`,
])("%s reaches more than it can name", (url) => {
  expect(reachOfDatabase(url)).toEqual([{ forbidden: expect.any(String) }]);
});
