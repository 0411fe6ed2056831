import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { createInterface } from "node:readline";

const STDERR_CHARACTERS = 2000;

interface Reply {
  id?: number;
  method?: string;
  result?: unknown;
  error?: { message: string };
}

/**
 * One `ptyrpc mcp` process, and the JSON-RPC requests that are open on its stdin and stdout.
 *
 * OpenCode installs no dependencies for a plugin that is given by path, so this cannot use the MCP
 * SDK.
 */
export class McpProcess {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #open = new Map<number | undefined, PromiseWithResolvers<unknown>>();
  #lastId = 0;
  #failure: Error | undefined;

  constructor(command: string, args: string[], cwd: string) {
    this.#child = spawn(command, args, { cwd });
    // Anything written to OpenCode's own stderr would garble its screen. The end of the text is
    // kept instead, to explain an exit.
    let stderr = "";
    this.#child.stderr.setEncoding("utf8").on("data", (text: string) => {
      stderr = (stderr + text).slice(-STDERR_CHARACTERS);
    });
    // A write fails only if the process has gone, which the handlers below report.
    this.#child.stdin.on("error", () => {});
    this.#child.on("error", (error) => {
      const remedy = `Install ptyrpc with its "mcp" extra, or set the plugin's "command" option.`;
      this.stop(`cannot run ${command}: ${error.message}. ${remedy}`);
    });
    this.#child.on("close", (code, signal) => {
      const how = signal ? `was ended by ${signal}` : `exited with status ${code ?? 0}`;
      this.stop(`${command} mcp ${how}. ${stderr}`.trim());
    });
    createInterface({ input: this.#child.stdout }).on("line", (line) => {
      this.#receive(line);
    });
  }

  get running(): boolean {
    return !this.#failure;
  }

  /** Sends a request. It has no time limit, and `signal` cancels it on both sides. */
  async request<Result>(method: string, params: object, signal?: AbortSignal): Promise<Result> {
    if (this.#failure) throw this.#failure;
    signal?.throwIfAborted();
    const id = ++this.#lastId;
    const reply = Promise.withResolvers();
    const cancel = () => {
      this.notify("notifications/cancelled", { requestId: id });
      reply.reject(signal?.reason);
    };
    this.#open.set(id, reply);
    signal?.addEventListener("abort", cancel);
    try {
      this.#send({ id, method, params });
      return (await reply.promise) as Result;
    } finally {
      this.#open.delete(id);
      signal?.removeEventListener("abort", cancel);
    }
  }

  notify(method: string, params: object = {}): void {
    this.#send({ method, params });
  }

  /** Fails every request with `reason`, and tells the process to end its sessions and exit. */
  stop(reason: string): void {
    this.#failure ??= new Error(reason);
    for (const reply of this.#open.values()) reply.reject(this.#failure);
    this.#child.kill("SIGTERM");
  }

  #send(message: object): void {
    this.#child.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
  }

  #receive(line: string): void {
    let message: Reply;
    try {
      message = { ...(JSON.parse(line) as Reply) };
    } catch {
      return; // A wrapper script may print lines of its own.
    }
    const reply = message.method ? undefined : this.#open.get(message.id);
    if (message.error) reply?.reject(new Error(message.error.message));
    else reply?.resolve(message.result);
  }
}
