/**
 * The methods' option types, and their conversion to request messages. The .proto files give each
 * field's limits.
 */

import { randomUUID } from "node:crypto";
import { nodeOf, type CallOptions } from "./connection.js";
import { invalidField } from "./errors.js";
import type { Duration } from "./gen/google/protobuf/duration.js";
import {
  RunRequest,
  SpawnRequest,
  WaitAnyRequest,
  WriteRequest,
  type CloseOwnerRequest,
  type KillRequest,
  type ListRequest,
  type ReadRequest,
  type ResizeRequest,
  type WatchRequest,
} from "./gen/ptyrpc/v1/pty_service.js";
import type { Size } from "./gen/ptyrpc/v1/session.js";
import { WaitCondition } from "./gen/ptyrpc/v1/wait.js";

const DESCRIPTION_CHARACTERS = 2000;

type Fields<Request, Except extends keyof Request> = Partial<Omit<Request, Except>>;

/** The conditions of a wait. It ends when any one holds, and always when the session ends. */
export interface WaitFor extends Fields<WaitCondition, "idle" | "timeout"> {
  /** Stop once there has been no output for this long. */
  idleMs?: number;
  /** Stop with `Reason.WAIT_EXPIRED` after this long: 30 s by default, at most 1 h. */
  timeoutMs?: number;
}

export interface SpawnOptions
  extends CallOptions, Fields<SpawnRequest, "command" | "args" | "size" | "timeout" | "wait"> {
  /** What the session is for, shown to approvers. The command line by default. */
  description?: string;
  /** The terminal's size: 40 rows by 120 columns by default. */
  size?: Partial<Size>;
  /** End the session after this long. */
  timeoutMs?: number;
  /** Also wait for this condition, looking at the output from its start. */
  wait?: WaitFor;
}

export interface WriteOptions extends CallOptions, Fields<WriteRequest, "id" | "wait"> {
  /** Also wait for this condition, looking only at the output that follows this input. */
  wait?: WaitFor;
}

export interface WaitOptions extends CallOptions, WaitFor {
  /** Where in the output to start: 0 by default, or the last result's `position`. */
  position?: number;
}

/** A session for `waitAny`: its id, or its id and the position from which its output counts. */
export type WaitTarget = string | { id: string; position?: number };
export type WaitAnyOptions = CallOptions & WaitFor;

export interface RunOptions extends CallOptions, Fields<RunRequest, "id" | "script" | "wait"> {
  /** Other conditions that may end the wait before the script ends, which then runs on. */
  wait?: WaitFor;
}

export interface NoticesOptions extends CallOptions {
  /**
   * Have the server end the owner's running sessions once the owner has had no notices stream for
   * this long: from 1 s to 7 days.
   */
  leaseMs?: number;
}

export type ResizeOptions = CallOptions & Fields<ResizeRequest, "id" | "size">;
export type CloseOwnerOptions = CallOptions & Partial<CloseOwnerRequest>;
export type ReadOptions = CallOptions & Fields<ReadRequest, "id">;
export type WatchOptions = CallOptions & Fields<WatchRequest, "id" | "notices" | "lease">;
export type ListOptions = CallOptions & Fields<ListRequest, "pageToken">;
export type KillOptions = CallOptions & Fields<KillRequest, "id">;

export function spawnRequest(command: string, args: readonly string[], options: SpawnOptions) {
  requireStrings("args", args);
  const commandLine = options.shell && !command ? "shell" : describe([command, ...args]);
  return SpawnRequest.fromPartial({
    ...options,
    command,
    args: [...args],
    description: options.description || commandLine,
    requestId: options.requestId || randomUUID(),
    timeout: optionalDuration("timeoutMs", options.timeoutMs),
    wait: options.wait && waitCondition(options.wait),
  });
}

export function writeOptions(input: string | Uint8Array | WriteOptions): WriteOptions {
  if (typeof input === "string") return { text: input };
  return input instanceof Uint8Array ? { rawBytes: Buffer.from(input) } : input;
}

export function writeRequest(id: string, options: WriteOptions) {
  requireStrings("keys", options.keys ?? []);
  return WriteRequest.fromPartial({
    ...options,
    id,
    requestId: options.requestId || randomUUID(),
    wait: options.wait && waitCondition(options.wait),
  });
}

export function runRequest(id: string, script: string, options: RunOptions) {
  if (typeof script !== "string") throw new TypeError("script must be a string");
  const requestId = options.requestId || randomUUID();
  const wait = waitCondition(options.wait ?? {});
  return RunRequest.fromPartial({ ...options, id, script, requestId, wait });
}

export function waitAnyRequest(targets: readonly WaitTarget[], wait: WaitFor) {
  if (typeof targets === "string") throw new TypeError("targets must be an array");
  const named = targets.map((target) => (typeof target === "string" ? { id: target } : target));
  const [first, second] = new Map(named.map(({ id }) => [nodeOf(id), JSON.stringify(id)])).values();
  if (second) {
    const problem = `must be on one node, but ${first} and ${second} are not; wait on each node`;
    throw invalidField("targets", problem);
  }
  return WaitAnyRequest.fromPartial({ targets: named, wait: waitCondition(wait) });
}

export function waitCondition(wait: WaitFor): WaitCondition {
  requireSearch(wait);
  return WaitCondition.fromPartial({
    ...wait,
    idle: optionalDuration("idleMs", wait.idleMs),
    timeout: optionalDuration("timeoutMs", wait.timeoutMs),
  });
}

/**
 * Checks the types of `pattern` and `literals`, for callers in plain JavaScript. A RegExp would be
 * sent with its slashes, and would silently never match.
 */
export function requireSearch({ pattern, literals }: { pattern?: unknown; literals?: unknown }) {
  requireStrings("literals", literals ?? []);
  if (pattern instanceof RegExp) throw new TypeError("pattern must be a string in RE2 syntax");
}

export function requireStrings(name: string, values: unknown): void {
  if (!Array.isArray(values) || values.some((value) => typeof value !== "string")) {
    throw new TypeError(`${name} must be an array of strings`);
  }
}

export function optionalDuration(name: string, ms: number | undefined): Duration | undefined {
  if (ms === undefined) return undefined;
  if (!Number.isFinite(ms) || ms < 0) {
    throw new RangeError(`${name} must be a finite number, 0 or more, not ${ms}`);
  }
  return toDuration(ms);
}

export function toDuration(ms: number): Duration {
  return { seconds: Math.trunc(ms / 1000), nanos: Math.trunc((ms % 1000) * 1e6) };
}

export function toMilliseconds(duration: Duration | undefined): number {
  return duration ? duration.seconds * 1000 + duration.nanos / 1e6 : 0;
}

/** Returns the command line, quoted as the server quotes it and cut to fit a description. */
function describe(argv: string[]): string {
  const words = argv.map((word) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`,
  );
  return Array.from(words.join(" ")).slice(0, DESCRIPTION_CHARACTERS).join("");
}
