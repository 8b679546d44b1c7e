import type { StepDefinition } from "../step.js";
import { command } from "./sources/command/definition.js";
import { readDatabase } from "./sources/read-database/definition.js";
import { readFiles } from "./sources/read-files/definition.js";
import { readHttp } from "./sources/read-http/definition.js";
import { readModbus } from "./sources/read-modbus/definition.js";
import { readOpcua } from "./sources/read-opcua/definition.js";
import { readSerial } from "./sources/read-serial/definition.js";
import { readSocket } from "./sources/read-socket/definition.js";
import { readSystem } from "./sources/read-system/definition.js";
import { readTable } from "./sources/read-table/definition.js";

/** Each has a folder in sources/. The daemon loads only its definition.ts, which must import no driver. */
export const sources: StepDefinition[] = [
  readFiles,
  readHttp,
  readSystem,
  command,
  readTable,
  readDatabase,
  readSocket,
  readSerial,
  readModbus,
  readOpcua,
];
