/** The OpenCode plugin. Its tools, their schemas and their wording come from `ptyrpc mcp`. */

import type { Hooks, PluginModule, ToolDefinition } from "@opencode-ai/plugin";
import { Backend, type Tool } from "./backend.ts";
import { Host } from "./host.ts";
import { parseOptions, type Command } from "./options.ts";
import { permissionFor, type Permissions } from "./permissions.ts";
import { Waker } from "./waker.ts";

const WAKING =
  "While you are idle, you get a message when a command ends, a watch matches, a password is " +
  "needed or has been typed, or a person gives control back. So you can end your turn instead of " +
  "waiting for a long job or for the user, unless you are a subagent.";

const SESSIONS_LOST =
  "ptyrpc's tool process stopped unexpectedly. The terminal sessions that were started before " +
  "now are being ended, and no notice will come for them. Start again any that are still needed.";

async function start(host: Host, command: Command, directory: string): Promise<Hooks> {
  const backend: Backend = new Backend(command, directory, {
    onNews(conversation) {
      waker.announce(conversation);
    },
    onCrash(conversations, error) {
      host.report("The terminal sessions have been lost", error);
      for (const conversation of conversations) waker.announce(conversation, SESSIONS_LOST);
    },
  });
  const waker = new Waker(host, backend);
  const { tools, instructions } = await backend.start();
  let config: Permissions = {};

  return {
    tool: Object.fromEntries(tools.map((tool) => [tool.name, define(tool, backend, () => config)])),

    async config(loaded) {
      config = loaded;
    },

    // From `args` alone, OpenCode would make a schema in which every parameter is required.
    async "tool.definition"({ toolID }, output) {
      const tool = tools.find(({ name }) => name === toolID);
      if (tool) Object.assign(output, { jsonSchema: tool.inputSchema });
    },

    // Some models accept only one system message, so this extends the last one.
    async "experimental.chat.system.transform"({ sessionID }, { system }) {
      if (sessionID) system.push([system.pop(), instructions, WAKING].filter(Boolean).join("\n\n"));
    },

    async "experimental.session.compacting"({ sessionID }, { context }) {
      try {
        const digest = await backend.digest(sessionID);
        if (digest) context.push(digest);
      } catch (error) {
        host.report("The summary will not list the terminal sessions", error);
      }
    },

    async event({ event }) {
      if (event.type === "session.status") {
        waker.setBusy(event.properties.sessionID, event.properties.status.type !== "idle");
      } else if (event.type === "session.error") {
        const { sessionID, error } = event.properties;
        if (sessionID && error?.name === "MessageAbortedError") waker.aborted(sessionID);
      } else if (event.type === "session.updated") {
        waker.updated(event.properties.info.id);
      } else if (event.type === "session.deleted") {
        waker.deleted(event.properties.info.id);
      }
    },

    async dispose() {
      waker.close();
      backend.close();
    },
  };
}

function define(tool: Tool, backend: Backend, config: () => Permissions): ToolDefinition {
  const { name, description, inputSchema } = tool;
  return {
    description,
    // OpenCode accepts JSON schemas in place of Zod's, and then leaves the checking to the tool.
    args: (inputSchema.properties ?? {}) as ToolDefinition["args"],
    async execute(args, context) {
      // OpenCode asks this same question before it calls a tool of an MCP server.
      const permission = permissionFor(name, context.agent, config());
      await context.ask({ permission, patterns: ["*"], always: ["*"], metadata: {} });
      return backend.callTool(context.sessionID, name, args, context.abort);
    },
  };
}

export default {
  id: "ptyrpc",
  async server({ client, directory }, options) {
    const host = new Host(client);
    try {
      return await start(host, parseOptions(options), directory);
    } catch (error) {
      const report = () => {
        host.report("The terminal tools are not available", error);
      };
      report();
      // OpenCode's screen may not be up yet, so the first message shows the problem again.
      let repeated = false;
      return {
        async "chat.message"() {
          if (!repeated) report();
          repeated = true;
        },
      };
    }
  },
} satisfies PluginModule;
