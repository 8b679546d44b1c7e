import { expect, test } from "vitest";
import { z } from "zod";
import { Part } from "../platform/module.js";
import { inOpeningOrder, openModules, settingsSchema } from "./modules.js";

const [clock, alarm] = [new Part("a clock"), new Part("an alarm")];
const module = (name, more = {}) => ({ name, open: () => ({}), ...more });

test("a module opens after those it needs, and is given only what it declared", async () => {
  const given = [];
  const modules = [
    module("user", { needs: { time: clock }, open: (_node, _settings, needs) => given.push(needs) && {} }),
    module("maker", { provides: { clock, alarm }, open: () => ({ provided: { clock: "tick", alarm: "ring" } }) }),
  ];
  expect(inOpeningOrder(modules).map(({ name }) => name)).toEqual(["maker", "user"]);
  for await (const _ of openModules(modules, {}, {}));
  expect(given).toEqual([{ time: "tick" }]);
});

test("a need with no provider, with two, or in a ring is an error", () => {
  const user = module("user", { needs: { clock }, provides: { alarm } });
  const maker = (name, needs) => module(name, { provides: { clock }, needs });
  expect(() => inOpeningOrder([user])).toThrow("user needs a clock, from exactly one module.");
  expect(() => inOpeningOrder([user, maker("a"), maker("b")])).toThrow("exactly one");
  expect(() => inOpeningOrder([user, maker("a", { alarm })])).toThrow("user, a need each other.");
});

test("two modules cannot declare one setting, nor one that every node has", () => {
  const role = (...modules) => ({ name: "hub", settings: {}, modules });
  const declaring = (name, key) => module(name, { settings: { [key]: z.string() } });
  expect(() => settingsSchema(role(declaring("a", "x"), declaring("b", "x")))).toThrow(
    "Both a and b declare the setting x.",
  );
  expect(() => settingsSchema(role(declaring("a", "listen")))).toThrow("Both node and a");
});
