import { type Command, Option } from "commander";
import { codeOf, Fault } from "../../protocol/fault.js";
import { action, type Cli } from "../../src/cli/cli.js";

interface Options {
  url?: string;
  token?: string;
  ca?: string;
}

async function serve(cli: Cli, options: Options): Promise<void> {
  const { serveTools } = await import("./server.js").catch((error: unknown) => {
    if (!codeOf(error)?.endsWith("MODULE_NOT_FOUND")) throw error;
    const message = "`hubward mcp` needs the package @modelcontextprotocol/sdk.";
    throw new Fault("usage", "missing_driver", message, "Install Hubward with its optional dependencies.");
  });
  const { hubLine } = await import("./hub-line.js");
  await serveTools(hubLine(cli, options));
}

export function addMcpCommand(program: Command): void {
  program
    .command("mcp")
    .description("give an assistant read-only tools, over the Model Context Protocol on stdin and stdout")
    .addOption(new Option("--url <url>", "the hub's address (default: the hub in --dir)"))
    .addOption(new Option("--token <token>", "a read token, whose scope the tools keep to").env("HUBWARD_TOKEN"))
    .option("--ca <file>", "a certificate to trust for --url")
    .action(action(serve));
}
