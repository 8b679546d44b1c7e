import { BrowseDirection, NodeClass, NodeId, type ReferenceDescription } from "node-opcua-client";
import { Fault } from "../../../../../../protocol/fault.js";
import type { Browsed } from "../../../../listening/source.js";
import type { Connection } from "./connection.js";
import { qualityOf, typeName, valueIn } from "./values.js";

const mostNodes = 1000;
const mostMs = 30_000;
const [objectsFolder, serverObject, hasProperty] = ["i=85", "i=2253", "ns=0;i=46"];

interface Found {
  path: string[];
  nodeId: NodeId;
  isVariable: boolean;
}

/** No more than a little over `mostNodes`. */
async function childrenOf({ session }: Connection, nodeId: NodeId): Promise<ReferenceDescription[] | string> {
  let result = await session.browse({
    ...{ nodeId, browseDirection: BrowseDirection.Forward, resultMask: 63 },
    ...{ referenceTypeId: "HierarchicalReferences", includeSubtypes: true },
    nodeClassMask: NodeClass.Object | NodeClass.Variable,
  });
  if (result.statusCode.isBad()) return result.statusCode.name;
  const children = [...(result.references ?? [])];
  while (result.continuationPoint?.length) {
    const isEnough = children.length > mostNodes;
    result = await session.browseNext(result.continuationPoint, isEnough);
    if (isEnough || !result.references?.length) break;
    children.push(...result.references);
  }
  return children;
}

/** The nodes below `from`, the nearest first. The server's own diagnostics and variables' properties are left out. */
export async function browse(connection: Connection, from = objectsFolder): Promise<Browsed> {
  const missing = (why: string): Fault =>
    new Fault(
      "not_found",
      "no_node",
      `${from} cannot be browsed: ${why}.`,
      "Give a node's ID as `hubward browse` shows it.",
    );
  const start = connection.nodeId(from);
  if (!start) throw missing("it is not an ID in one of the server's namespaces");
  const found: Found[] = [{ path: [], nodeId: start, isVariable: false }];
  const seen = new Set([connection.textOf(start), serverObject]);
  const until = performance.now() + mostMs;
  let opened = 0;
  for (; opened < found.length && found.length <= mostNodes && performance.now() < until; opened++) {
    const parent = found[opened] as Found;
    const children = await childrenOf(connection, parent.nodeId);
    if (typeof children === "string" && opened === 0) throw missing(children);
    for (const { nodeId: far, browseName, nodeClass, referenceTypeId } of typeof children === "string"
      ? []
      : children) {
      const nodeId = new NodeId(far.identifierType, far.value, far.namespace);
      const isDetail = parent.isVariable && referenceTypeId.toString() === hasProperty;
      if (far.serverIndex || isDetail || seen.has(connection.textOf(nodeId))) continue;
      seen.add(connection.textOf(nodeId));
      found.push({
        path: [...parent.path, browseName.name ?? ""],
        nodeId,
        isVariable: nodeClass === NodeClass.Variable,
      });
    }
  }
  const shown = found.slice(1, mostNodes + 1);
  const variables = shown.filter(({ isVariable }) => isVariable);
  const values = await connection.inParts(variables, (part) =>
    connection.session.read(part.map(({ nodeId }) => ({ nodeId }))),
  );
  const byNode = new Map(variables.map((one, at) => [one, values[at]]));
  const nodes = shown.map((one) => {
    const given = byNode.get(one);
    const facts = given && {
      type: typeName(given.value),
      value: valueIn(given)?.toString().slice(0, 200),
      quality: qualityOf(given),
    };
    return { path: one.path.join("/"), id: connection.textOf(one.nodeId), ...facts };
  });
  return {
    nodes: nodes.sort((a, b) => a.path.localeCompare(b.path, "en", { numeric: true })),
    whole: opened === found.length,
  };
}
