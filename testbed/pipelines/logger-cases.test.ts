import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import YAML from "yaml";
import { startDevice } from "./fixture.js";

const folder = new URL("cases/", import.meta.url);

async function outcomeOf(device, name, { file = "a1.csv", text, later, written, options, flags, filter, rows }) {
  const sample = device.put(`${name}/${file}`, text);
  if (written) fs.utimesSync(sample, new Date(written), new Date(written));
  const outcome = { types: {} };
  if (options) {
    const filters = filter ? [{ filter }] : [];
    device.define(name, [{ read_files: { glob: `${name}/*`, ...options } }, ...filters, { write: `data.${name}` }]);
  } else {
    const made = await device
      .call("POST", "/api/v1/pipelines/draft", { file: sample, name, options: flags })
      .catch((error) => error);
    if (made instanceof Error) return { error: made.message, asks: made.remedy };
    for (const { name, type, unit } of made.sample.columns) outcome.types[name] = unit ? `${type}, ${unit}` : type;
  }
  if (later) device.put(`${name}/a2.csv`, later);
  const run = await device.run(name);
  const names = rows?.[0].split("|") ?? [];
  const stored = (await device.rows(`data.${name}`)).map((row) => names.map((one) => row[one] ?? "~").join("|"));
  return {
    ...outcome,
    rows: [rows?.[0], ...stored],
    error: run.error?.message,
    log: run.log.map(({ message }) => message).join("\n"),
    quarantined: run.steps[0]?.rejected ?? 0,
  };
}

test.each(fs.readdirSync(folder))("files as loggers write them: %s", async (list) => {
  const device = await startDevice();
  const cases = YAML.parse(fs.readFileSync(new URL(list, folder), "utf8"));
  for (const [index, one] of cases.entries()) {
    const { title, rows, types, asks, error, log, quarantined = 0 } = one;
    const outcome = await outcomeOf(device, `${path.parse(list).name}_${index}`, one);
    if (asks) expect.soft(outcome.asks, title).toContain(asks);
    else if (error) expect.soft(outcome.error, title).toContain(error);
    else {
      const expected = { error: undefined, quarantined, log: expect.stringContaining(log ?? "") };
      expect.soft(outcome, title).toMatchObject({ ...expected, ...(rows && { rows }), ...(types && { types }) });
    }
  }
});
