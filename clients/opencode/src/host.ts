import type { PluginInput } from "@opencode-ai/plugin";

/** The fields of a user message that choose who answers it. OpenCode's types lack `variant`. */
interface Recipient {
  agent: string;
  model: { providerID: string; modelID: string; variant?: string };
  system?: string;
}

/** The calls that the plugin makes to OpenCode, whose API calls a conversation a session. */
export class Host {
  readonly #client: PluginInput["client"];

  constructor(client: PluginInput["client"]) {
    this.#client = client;
  }

  /** Returns a conversation, or undefined if it has been deleted. */
  async conversation(id: string) {
    const { data, error, response } = await this.#client.session.get({ path: { id } });
    if (data || response.status === 404) return data;
    throw new Error(JSON.stringify(error));
  }

  /** Adds a message to a conversation. Unless `noReply` is set, that starts the agent's turn. */
  async prompt(id: string, text: string, noReply: boolean): Promise<void> {
    const request = { path: { id }, throwOnError: true } as const;
    // A message that names no agent would switch the conversation to the default one, which may
    // be allowed to do more than the agent that the user chose.
    const { data: messages } = await this.#client.session.messages(request);
    const last: Recipient | undefined = messages
      .map((message) => message.info)
      .findLast((info) => info.role === "user");
    const body = {
      agent: last?.agent,
      model: last?.model,
      variant: last?.model.variant,
      system: last?.system,
      noReply,
      parts: [{ type: "text" as const, text }],
    };
    await this.#client.session.promptAsync({ ...request, body });
  }

  /**
   * Logs a problem and shows it to the user. It does not wait, because OpenCode answers no request
   * while it is loading plugins.
   */
  report(what: string, error: unknown): void {
    const message = `${what}: ${error instanceof Error ? error.message : JSON.stringify(error)}`;
    void Promise.allSettled([
      this.#client.app.log({ body: { service: "ptyrpc", level: "error", message } }),
      this.#client.tui.showToast({ body: { title: "ptyrpc", variant: "error", message } }),
    ]);
  }
}
