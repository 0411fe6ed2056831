import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

/** How to run ptyrpc. `args` follow `mcp --workdir DIRECTORY`. */
export interface Command {
  command: string;
  args: string[];
}

/** Checks the options that OpenCode's config gives the plugin, and applies the defaults. */
export function parseOptions(options: Record<string, unknown> = {}): Command {
  const { command = defaultCommand(), args = [], sandbox, ...rest } = options;
  const [unknown] = Object.keys(rest);
  if (unknown) {
    throw new Error(`the plugin has no option "${unknown}"; use "command", "args" or "sandbox".`);
  }
  if (typeof command !== "string" || !command) {
    throw new Error(`the plugin's "command" must be the name or the path of ptyrpc.`);
  }
  if (!Array.isArray(args) || !args.every((arg) => typeof arg === "string")) {
    throw new Error(`the plugin's "args" must be a list of strings.`);
  }
  if (sandbox !== undefined && (typeof sandbox !== "string" || !sandbox)) {
    throw new Error(`the plugin's "sandbox" must be a profile's name, such as "workspace".`);
  }
  const confining = sandbox ? [`--sandbox=${sandbox}`] : [];
  return { command: command.replace(/^~(?=\/)/, homedir), args: [...args, ...confining] };
}

/** Prefers the ptyrpc on PATH, and then the one in this clone's virtual environment. */
function defaultCommand(): string {
  const directories = process.env.PATH?.split(delimiter) ?? [];
  if (directories.some((directory) => existsSync(join(directory, "ptyrpc")))) return "ptyrpc";
  const inClone = fileURLToPath(new URL("../../../.venv/bin/ptyrpc", import.meta.url));
  return existsSync(inClone) ? inClone : "ptyrpc";
}
