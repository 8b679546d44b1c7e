import { Argument, type Command } from "commander";

export function addCompletionCommand(program: Command): void {
  program
    .command("completion")
    .description("print the script that completes commands in a shell")
    .addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"]))
    .action(async (shell: "bash" | "zsh" | "fish") => {
      const { completionScript } = await import("../completion-script.js");
      console.log(completionScript(program, shell));
    });
}
