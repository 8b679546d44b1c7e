import type { FC } from "hono/jsx";
import { tableName } from "../../tables/catalog/tables.js";
import type { SchemaTable } from "../chart/shape.js";
import { link } from "../visit.js";
import { type Choice, ranges } from "./choice.js";

interface TicksProps {
  legend: string;
  name: string;
  offered: { name: string; unit?: string }[];
  chosen: string[];
  hint?: string;
}

const longList = 12;

const Ticks: FC<TicksProps> = ({ legend, name, offered, chosen, hint }) =>
  offered.length === 0 ? null : (
    <fieldset>
      <legend>{legend}</legend>
      {hint && <small>{hint}</small>}
      {offered.length > longList && <input type="search" aria-label={`Find in ${legend}`} placeholder="Find" />}
      <div class="choices">
        {offered.map((one) => (
          <label class="tick">
            <input type="checkbox" name={name} value={one.name} checked={chosen.includes(one.name)} />
            <span>
              {one.name} {one.unit && <span class="muted">{one.unit}</span>}
            </span>
          </label>
        ))}
      </div>
    </fieldset>
  );

export const TablePicker: FC<{ tables: SchemaTable[]; current?: SchemaTable }> = ({ tables, current }) => (
  <form method="get" action={link("/explore")} id="table-picker" class="row" autocomplete="off">
    <label>
      Table
      <select name="table">
        {tables.map((table) => (
          <option value={tableName(table)} selected={table === current}>
            {tableName(table)}
          </option>
        ))}
      </select>
    </label>
    <button type="submit">Open</button>
  </form>
);

export const ChoiceForm: FC<{ choice: Choice; spokes: string[] }> = ({ choice, spokes }) => {
  const hasSpokes = choice.keys.some(({ name }) => name === "_spoke");
  const offered = [...new Set([...(hasSpokes ? spokes : []), ...choice.spokes])].map((name) => ({ name }));
  const isBetween = !choice.range && !!(choice.from || choice.to);
  return (
    <form method="get" action={link("/explore")} id="explore" class="stack" autocomplete="off">
      <input type="hidden" name="table" value={tableName(choice.table)} />
      <Ticks legend="Columns" name="column" offered={choice.measures} chosen={choice.columns} />
      <Ticks legend="Spokes" name="spoke" offered={offered} chosen={choice.spokes} hint="With none ticked, all." />
      <Ticks legend="A line for each" name="by" offered={choice.keys} chosen={choice.by} />
      <label>
        Time
        <select name="range">
          <option value="" data-all selected={!choice.range && !isBetween}>
            All
          </option>
          {Object.entries(ranges).map(([name, { label }]) => (
            <option value={name} selected={name === choice.range}>
              {label}
            </option>
          ))}
          <option value="" data-between selected={isBetween}>
            From and to
          </option>
        </select>
      </label>
      {(["from", "to"] as const).map((name) => (
        <label class="end">
          {name === "from" ? "From (UTC)" : "To (UTC)"}
          <input name={name} value={choice.range ? "" : choice[name]} placeholder="2026-03-01 12:00" />
        </label>
      ))}
      <button type="submit" class="primary">
        Show
      </button>
    </form>
  );
};
