import { z } from "zod";
import { duration } from "../../../../platform/settings/units.js";
import { listOf, scalarText, someOf } from "../../../definition/options.js";
import { mostColumns } from "../../../listening/source.js";
import { reading } from "../reading-options.js";

/** Its groups are the namespace's index, the namespace's URI, and the identifier. */
export const nodeIdForm = /^(?:ns=(\d{1,5});|nsu=([^;]+);)?(i=\d{1,10}|s=.+|g=[\da-fA-F-]{36}|b=[\w+/]+=*)$/;

// The return types of these schemas are the schemas themselves, so they are left to inference.
const url = () =>
  z
    .string()
    .regex(/^opc\.tcp:\/\/[\w.:[\]-]+(\/[^\s?#]*)?$/, "must be like opc.tcp://192.168.1.30:4840")
    .refine(URL.canParse, "is not an address")
    .transform((text) => (new URL(text).port ? text : text.replace(/^(opc\.tcp:\/\/[^/]+?):?(?=\/|$)/, "$1:4840")));

const fingerprint = () =>
  z
    .string()
    .transform((text) => text.replace(/[:\s]/g, "").toLowerCase())
    .refine((text) => /^[\da-f]{64}$/.test(text), "must be a SHA-256 fingerprint, of 64 hexadecimal digits");

const fields = () =>
  z.strictObject({
    url: url(),
    security: z.enum(["encrypt", "sign", "none"]).default("encrypt"),
    fingerprint: listOf(fingerprint()).optional().describe("The SHA-256 of the server's certificate"),
    username: scalarText.optional(),
    password: scalarText.optional(),
    every: duration
      .pipe(z.number().min(10, "must be at least 10ms"))
      .default(1000)
      .describe("How often the server looks for a change"),
    nodes: someOf(z.string().regex(nodeIdForm, "must be a node's ID, such as ns=2;s=Boiler.Flow"))
      .optional()
      .describe("A column's name for each node's ID. `hubward browse` lists them"),
    units: reading().units,
    null_values: reading().null_values,
  });
export type OpcuaOptions = z.output<ReturnType<typeof fields>>;

function check(given: OpcuaOptions, context: z.RefinementCtx): void {
  const report = (message: string, ...path: string[]): void => context.addIssue({ code: "custom", path, message });
  if (given.fingerprint && given.security === "none") report("proves nothing with `security: none`", "fingerprint");
  if (given.password !== undefined && given.username === undefined)
    report("does nothing without `username`", "password");
  const taken = new Set<string>();
  for (const name of Object.keys(given.nodes ?? {})) {
    if (/^(time|node|quality|_.*)$/i.test(name))
      report("needs another name: time, node, quality and those with _ first are taken", "nodes", name);
    if (taken.has(name.toLowerCase())) report("has the name of another node", "nodes", name);
    taken.add(name.toLowerCase());
  }
  if (taken.size > mostColumns) report(`has more than ${mostColumns}; share them out among several pipelines`, "nodes");
}

export const options = z.lazy(() => fields().superRefine(check));
