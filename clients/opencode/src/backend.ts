import { McpProcess } from "./mcp-process.ts";
import type { Command } from "./options.ts";

const START_SECONDS = 30;

export interface Tool {
  name: string;
  description: string;
  inputSchema: { properties?: Record<string, object> };
}

export interface Listener {
  /** This conversation may have news to take. */
  onNews(conversation: string): void;
  /** The process has died, so the sessions of these conversations are lost. */
  onCrash(conversations: string[], error: unknown): void;
}

interface ToolResult {
  content: { text?: string }[];
  isError?: boolean;
}

interface Started {
  process: McpProcess;
  tools: Tool[];
  instructions: string;
}

/** What `ptyrpc mcp` offers for one project directory. A tool call restarts it if it has died. */
export class Backend {
  readonly #command: Command;
  readonly #directory: string;
  readonly #listener: Listener;
  /** The conversations that have called a tool of the current process. No other has sessions. */
  readonly #conversations = new Set<string>();
  #process: McpProcess | undefined;
  #starting: Promise<Started> | undefined;
  #closed = false;

  constructor(command: Command, directory: string, listener: Listener) {
    this.#command = command;
    this.#directory = directory;
    this.#listener = listener;
  }

  /** Starts the process, unless it is running. */
  async start(): Promise<Started> {
    if (this.#closed) throw new Error("OpenCode has closed this project.");
    if (!this.#process?.running) this.#starting = undefined;
    return (this.#starting ??= this.#launch());
  }

  async callTool(conversation: string, name: string, args: unknown, signal: AbortSignal) {
    const { process } = await this.start();
    this.#conversations.add(conversation);
    const params = { name, arguments: args, _meta: { "ptyrpc/conversation": conversation } };
    const result = await process.request<ToolResult>("tools/call", params, signal);
    const text = result.content.map((part) => part.text ?? "").join("\n\n");
    if (result.isError) throw new Error(text);
    return text;
  }

  /** Returns the conversation's whole backlog, or "". The same news is never returned again. */
  takeNews(conversation: string): Promise<string> {
    return this.#askAbout(conversation, "ptyrpc/take_news");
  }

  /** Describes the conversation's running and finished sessions, or returns "". */
  digest(conversation: string): Promise<string> {
    return this.#askAbout(conversation, "ptyrpc/digest");
  }

  async closeConversation(conversation: string): Promise<void> {
    await this.#askAbout(conversation, "ptyrpc/close_conversation");
    this.#conversations.delete(conversation);
  }

  close(): void {
    this.#closed = true;
    this.#process?.stop("OpenCode has closed this project.");
  }

  async #askAbout(conversation: string, method: string): Promise<string> {
    if (!this.#conversations.has(conversation)) return "";
    const result = await this.#process?.request<{ text?: string }>(method, { conversation });
    return result?.text ?? "";
  }

  async #launch(): Promise<Started> {
    const { command, args } = this.#command;
    const argv = ["mcp", "--workdir", this.#directory, ...args];
    const process = (this.#process = new McpProcess(command, argv, this.#directory));
    const timer = setTimeout(() => {
      process.stop(`${command} mcp did not answer within ${START_SECONDS} s.`);
    }, START_SECONDS * 1000);
    try {
      const { instructions = "" } = await process.request<{ instructions?: string }>("initialize", {
        protocolVersion: "2025-06-18",
        capabilities: {},
        clientInfo: { name: "ptyrpc-opencode", version: "0.1.0" },
      });
      process.notify("notifications/initialized");
      const { tools } = await process.request<{ tools: Tool[] }>("tools/list", {});
      void this.#relayNews(process);
      return { process, tools, instructions };
    } catch (error) {
      process.stop(String(error));
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  async #relayNews(process: McpProcess): Promise<void> {
    try {
      for (;;) {
        const news = await process.request<{ conversations: string[] }>("ptyrpc/wait_for_news", {});
        for (const conversation of news.conversations) this.#listener.onNews(conversation);
      }
    } catch (error) {
      // A process that cannot report news would leave agents waiting for ever, so it is not kept.
      process.stop(String(error));
      if (!this.#closed) this.#listener.onCrash([...this.#conversations], error);
      this.#conversations.clear();
    }
  }
}
