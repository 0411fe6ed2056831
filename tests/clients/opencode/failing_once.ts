// The plugin, with an OpenCode that refuses the first message that the plugin sends.

import plugin from "./clone/clients/opencode/src/index.ts";

export default {
  id: "failing-once",
  server(input, options) {
    const { session } = input.client;
    const promptAsync = session.promptAsync;
    session.promptAsync = async () => {
      session.promptAsync = promptAsync;
      throw new Error("refused on purpose");
    };
    return plugin.server(input, options);
  },
};
