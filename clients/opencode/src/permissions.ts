/** The part of OpenCode's config that has permissions, by tool name or as one word for all tools. */
export interface Permissions {
  permission?: unknown;
  agent?: Record<string, { permission?: unknown } | undefined>;
}

/**
 * Returns the name of the permission that decides on a call of `tool` by `agent`.
 *
 * `pty_run` can do whatever `pty_spawn` can. So unless the config names it, the setting for
 * `pty_spawn` applies, and a config that restricts only that tool is not bypassed.
 */
export function permissionFor(tool: string, agent: string, config: Permissions): string {
  const isNamed = [config.permission, config.agent?.[agent]?.permission].some(
    (settings) => typeof settings === "object" && settings !== null && tool in settings,
  );
  return tool === "pty_run" && !isNamed ? "pty_spawn" : tool;
}
