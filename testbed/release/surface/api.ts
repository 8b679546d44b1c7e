import type { RealNode, Reply } from "../nodes.js";
import { schemaFacts } from "./facts.js";

/** Which of these routes, such as `GET /health`, a daemon has, and which of them are open to others than admins. */
export async function probeRoutes(node: RealNode, routes: string[]): Promise<string[]> {
  const reader = await node.addToken("prober", "read");
  const facts: string[] = [];
  for (const route of routes) {
    const [method = "", pattern = ""] = route.split(" ");
    const ask = async (token: string): Promise<{ status: number; text: string }> => {
      const headers = { authorization: token && `Bearer ${token}` };
      const response = await node.request(method, pattern.replace(/\{\w+\}/g, "x"), undefined, headers);
      return { status: response.status, text: await response.text() };
    };
    const { status, text } = await ask("");
    if (status === 404 && /no_route|no_page/.test(text)) continue;
    facts.push(`${node.id} ${route}`);
    if (status !== 401) facts.push(`${node.id} ${route} needs no token`);
    if (![401, 403].includes((await ask(reader)).status)) facts.push(`${node.id} ${route} takes a read token`);
  }
  return facts;
}

/** The parameters and bodies of a hub's routes, from its OpenAPI document. */
export async function readRequests(hub: RealNode): Promise<string[]> {
  const { paths } = await hub.call("GET", "/api/v1/openapi.json");
  return Object.entries<Reply>(paths).flatMap(([path, methods]) =>
    Object.entries<Reply>(methods).flatMap(([method, { parameters = [], requestBody }]) => {
      // A caller never sees the name of a part of the path.
      const route = `${method.toUpperCase()} ${path.replace(/\{\w+\}/g, "{}")}`;
      const query = (parameters as Reply[]).filter((parameter) => parameter.in === "query");
      return [
        route,
        ...query.flatMap(({ name, required }) => [
          `${route} ?${name}`,
          ...(required ? [] : [`${route} ?${name} is optional`]),
        ]),
        ...query.flatMap(({ name, schema }) => schemaFacts(`${route} ?${name}`, schema)),
        ...schemaFacts(`${route} body`, requestBody?.content["application/json"]?.schema),
      ];
    }),
  );
}

/** A pipeline file's keys and steps, from the JSON Schema that editors use. */
export async function readPipelineSchema(node: RealNode): Promise<string[]> {
  const facts = schemaFacts("", await node.call("GET", "/api/v1/pipelines/schema"));
  return facts.filter((fact) => fact.startsWith(".")).map((fact) => `${node.id} ${fact.slice(1)}`);
}

export async function readMetrics(node: RealNode): Promise<string[]> {
  const text = await (await node.request("GET", "/metrics")).text();
  const types = [...text.matchAll(/^# TYPE (\w+) (\w+)/gm)].map(([, name, type]) => `${name} is a ${type}`);
  const labels = [...text.matchAll(/^(\w+)\{(.*)\}/gm)].flatMap(([, name, pairs = ""]) =>
    [...pairs.matchAll(/(\w+)="/g)].map(([, label]) => `${name} has the label ${label}`),
  );
  return [...types, ...labels].map((fact) => `${node.id} ${fact}`);
}
