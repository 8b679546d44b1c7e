// Parquet has no type for a duration. Arrow's readers make one of an integer when the file also holds an Arrow schema.
import { type DuckDBType, DuckDBTypeId as Id } from "@duckdb/node-api";
import { identifier, literal } from "../quote.js";
import { durationSchema, hasMonths, isText } from "./arrow.js";

/** An expression for `value` that is stored as the Arrow schema describes it. `depth` keeps lambdas' names apart. */
function asDescribed(type: DuckDBType, value: string, depth = 0): string {
  const item = `item${depth}`;
  const inner = (member: DuckDBType, of: string): string => asDescribed(member, of, depth + 1);
  switch (type.typeId) {
    case Id.INTERVAL:
      return `CASE WHEN year(${value}) <> 0 OR month(${value}) <> 0 THEN error(${literal(hasMonths)}) ELSE epoch_us(${value}) END`;
    case Id.HUGEINT:
      return `CAST(${value} AS DECIMAL(38,0))`;
    case Id.LIST:
    case Id.ARRAY:
      return `list_transform(${value}, lambda ${item}: ${inner(type.valueType, item)})`;
    case Id.STRUCT: {
      const members = type.entryTypes.map((member, at) => {
        const name = identifier(type.entryNames[at] || String(at));
        return `${name} := ${inner(member, `struct_extract_at(${value}, ${at + 1})`)}`;
      });
      return `CASE WHEN ${value} IS NOT NULL THEN struct_pack(${members}) END`;
    }
    case Id.MAP: {
      const entry = `{k: ${inner(type.keyType, `${item}['key']`)}, v: ${inner(type.valueType, `${item}['value']`)}}`;
      return `map_from_entries(list_transform(map_entries(${value}), lambda ${item}: ${entry}))`;
    }
    default:
      return isText(type) ? `CAST(${value} AS VARCHAR)` : value;
  }
}

/** What to select, and the option of COPY that makes its intervals read as durations. */
export function withDurations(names: string[], types: DuckDBType[]): { values: string[]; option: string } {
  const schema = Buffer.from(durationSchema(names, types)).toString("base64");
  return {
    values: types.map((type, at) => asDescribed(type, identifier(names[at] ?? ""))),
    option: `KV_METADATA {'ARROW:schema': ${literal(schema)}}`,
  };
}
