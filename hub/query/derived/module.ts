import { definitionsPart } from "../../../src/pipeline/module.js";
import { defineModule } from "../../../src/platform/module.js";
import type { HubNode } from "../../receive/node.js";
import { enginePart } from "../../tables/engine.js";
import { createDerivations, createDerivedParts } from "./schema.js";

/** Knows which tables the hub's pipelines make from which, so that answers carry their sources' gaps. */
export const derivedTables = defineModule({
  name: "derived",
  migrations: [createDerivations, createDerivedParts],
  needs: { engine: enginePart, definitions: definitionsPart },
  open(_node: HubNode, _settings, { engine, definitions }) {
    engine.pipelines = definitions;
    return {};
  },
});
