import { Readable } from "node:stream";
import { sql } from "kysely";
import { z } from "zod";
import { Fault } from "../../protocol/fault.js";
import { allowsArtifact, outOfScope, type Scope } from "../../src/platform/auth/scope.js";
import type { ApiContext } from "../../src/platform/http/context.js";
import { isoTime } from "../../src/platform/text/format.js";
import { copiesNamed } from "../query/provenance/find.js";
import { selectArtifacts } from "../tables/catalog/contents.js";
import { artifactName } from "../tables/catalog/files.js";
import type { Engine } from "../tables/engine.js";

const listing = z.object({
  spoke: z.string().optional(),
  prefix: z.string().default(""),
  /** Parquet that belongs to a table is left out unless this is set. */
  tables: z.stringbool().default(false),
  after: z.coerce.number().int().default(0),
  limit: z.coerce.number().int().min(1).max(10_000).default(1000),
});

export interface ArtifactPage {
  artifacts: { artifact: string; spoke: string; path: string; size: number; sha256: string; received_at?: string }[];
  /** The `after` of the next page, or null at the end. */
  next: number | null;
}

async function list({ db }: Engine, scope: Scope, query: z.output<typeof listing>): Promise<ArtifactPage> {
  const { spoke, prefix, tables, after, limit } = query;
  let select = selectArtifacts(db)
    .where("artifact.id", ">", after)
    .where("artifact.state", "=", "held")
    .where("artifact.location", "is not", null)
    .where("retractions.artifact_id", "is", null)
    .where(sql<boolean>`substr(artifact.path, 1, ${[...prefix].length}) = ${prefix}`);
  if (spoke !== undefined) select = select.where("artifact.spoke_id", "=", spoke);
  // PostgreSQL takes no empty list, and a label may cover no spoke.
  if (scope.spokes) select = select.where("artifact.spoke_id", "in", ["", ...scope.spokes]);
  if (!tables) select = select.where("table_name", "is", null);
  const rows = await select.orderBy("artifact.id").limit(limit).execute();
  return {
    artifacts: rows
      .filter((row) => allowsArtifact(scope, row))
      .map((row) => {
        const { spoke_id, path, size, sha256 } = row;
        return {
          artifact: artifactName(row),
          spoke: spoke_id,
          path,
          size,
          sha256,
          received_at: isoTime(row.received_at),
        };
      }),
    next: rows.length < limit ? null : (rows.at(-1)?.id ?? null),
  };
}

/** The one range that a request asks for. Several ranges, like a header that makes no sense, get the whole file. */
function rangeOf(header: string | undefined, size: number): { start: number; end: number } | undefined {
  const [, first, last] = /^bytes=(\d*)-(\d*)$/i.exec(header ?? "") ?? [];
  if (!first) return last ? { start: Math.max(0, size - Number(last)), end: size - 1 } : undefined;
  if (last && Number(last) < Number(first)) return undefined;
  return { start: Number(first), end: Math.min(size - 1, last ? Number(last) : size) };
}

async function download(
  c: ApiContext,
  engine: Engine,
  scope: Scope,
  spoke_id: string,
  path: string,
): Promise<Response> {
  const name = artifactName({ spoke_id, path });
  if (!allowsArtifact(scope, { spoke_id, path }) || spoke_id.includes("/")) throw outOfScope(name);
  const [row] = await copiesNamed(engine.db, name);
  if (!row)
    throw new Fault(
      "not_found",
      "unknown_artifact",
      `The hub has no artifact ${name}.`,
      "See `hubward artifacts list`.",
    );
  if (row.erased_rows !== null) {
    const remedy = "Query its table for any rows that it has left.";
    throw new Fault("not_found", "artifact_gone", `An erasure has taken the file of ${name}.`, remedy);
  }
  if (row.shown_state !== "held" || row.location === null) {
    const remedy = "`hubward trace` says what became of it. compaction.keep_originals keeps files that are merged.";
    throw new Fault(
      "not_found",
      "artifact_gone",
      `${name} has been ${row.shown_state === "held" ? "merged" : row.shown_state}.`,
      remedy,
    );
  }
  const { size, sha256 } = row;
  const etag = `"${sha256}"`;
  const range = (c.req.header("if-range") ?? etag) === etag ? rangeOf(c.req.header("range"), size) : undefined;
  if (range && range.start >= size) return c.body(null, 416, { "content-range": `bytes */${size}` });
  const filename = encodeURIComponent(path.split("/").at(-1) ?? "").replace(
    /['()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16)}`,
  );
  const headers = {
    // A spoke's file must never run as a page of the hub.
    "content-type": "application/octet-stream",
    "x-content-type-options": "nosniff",
    "content-disposition": `attachment; filename*=UTF-8''${filename}`,
    "content-length": `${range ? range.end - range.start + 1 : size}`,
    "accept-ranges": "bytes",
    etag,
    ...(range && { "content-range": `bytes ${range.start}-${range.end}/${size}` }),
  };
  const status = range ? 206 : 200;
  const isHead = c.req.method === "HEAD";
  const bytes = await engine.node.store.read({ location: row.location, size }, range);
  if (!bytes) {
    const message = `The hub's copy of ${name} is missing or damaged.`;
    throw new Fault("integrity", "damaged_artifact", message, "Run `hubward verify`.");
  }
  if (isHead) for await (const _ of bytes) break;
  const body = isHead ? null : Readable.toWeb(Readable.from(bytes), { strategy: { highWaterMark: 4 } });
  return c.newResponse(body as ReadableStream | null, status, headers);
}

export function addDownloadRoutes(engine: Engine): void {
  const { api } = engine.node;
  const spec = { access: "read", scoped: true } as const;
  api.get(
    "/api/v1/artifacts",
    { ...spec, summary: "Lists artifacts that can be downloaded.", query: listing },
    ({ caller, query }) => list(engine, caller.scope ?? {}, query),
  );
  api.get(
    "/api/v1/artifacts/:spoke/:path{.+}",
    { ...spec, summary: "Downloads an artifact, or a range of it." },
    ({ c, caller, param }) => download(c, engine, caller.scope ?? {}, param("spoke"), param("path")),
  );
}
