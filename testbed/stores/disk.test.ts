import { describe } from "vitest";
import { contract } from "./contract.js";

describe("SQLite and the hub's directory", () => contract(async () => ({})));
