/** Warning of options that a method does not have, which plain JavaScript would not notice. */

import { SPAWN_ONLY } from "./completion.js";
import { AnswerAskRequest } from "./gen/ptyrpc/v1/permission_service.js";
import * as pb from "./gen/ptyrpc/v1/pty_service.js";
import { Size } from "./gen/ptyrpc/v1/session.js";
import { WaitCondition } from "./gen/ptyrpc/v1/wait.js";

const MAX_WARNINGS = 100;

/** What other libraries call some of our options. */
const ALIASES = new Map([
  ["cwd", "workdir"],
  ["rows", "size"],
  ["cols", "columns"],
  ["columns", "size"],
  ["stdin", "input"],
  ["maxBuffer", "maxOutputBytes"],
]);

/** The names of a message's fields, apart from some that are not options. */
function fieldsOf(type: { create(): object }, ...except: string[]): string[] {
  return Object.keys(type.create()).filter((name) => !except.includes(name));
}

const WAIT = [...fieldsOf(WaitCondition, "idle", "timeout"), "idleMs", "timeoutMs"];
const SPAWN = [...fieldsOf(pb.SpawnRequest, "command", "args", "timeout"), "timeoutMs"];
const RUN_TO_END = SPAWN.filter((name) => !SPAWN_ONLY.some((other) => other === name));

/** The options of each method that has more than `signal`. */
const OF_METHOD = new Map([
  ["spawn", SPAWN],
  ["runToEnd", [...RUN_TO_END, "input", "maxOutputBytes"]],
  ["write", fieldsOf(pb.WriteRequest, "id")],
  ["feed", ["closeStdin", "controlToken"]],
  ["read", fieldsOf(pb.ReadRequest, "id")],
  ["wait", [...WAIT, "position"]],
  ["waitAny", WAIT],
  ["run", fieldsOf(pb.RunRequest, "id", "script")],
  ["watch", fieldsOf(pb.WatchRequest, "id", "notices", "lease")],
  ["notices", ["leaseMs"]],
  ["list", fieldsOf(pb.ListRequest, "pageToken")],
  ["kill", fieldsOf(pb.KillRequest, "id")],
  ["closeOwner", fieldsOf(pb.CloseOwnerRequest)],
  ["answerAsk", fieldsOf(AnswerAskRequest, "id", "decision")],
  ["drain", ["timeoutMs"]],
]);

/** The keys of each option that is itself an object of options. */
const NESTED = new Map([
  ["wait", WAIT],
  ["size", fieldsOf(Size)],
  ["tls", ["ca", "cert", "key"]],
]);

const warned = new Set<string>();

/** Emits a process warning for each option that `method` does not have, once for each name. */
export function warnOfUnknown(
  method: string,
  options: unknown,
  known = ["signal", ...(OF_METHOD.get(method) ?? [])],
  prefix = "",
): void {
  if (typeof options !== "object" || options === null || ArrayBuffer.isView(options)) return;
  for (const [name, value] of Object.entries(options)) {
    if (known.includes(name)) {
      if (NESTED.has(name)) warnOfUnknown(method, value, NESTED.get(name), `${name}.`);
    } else if (value !== undefined) {
      const meant = likelyMeant(name, known);
      const hint = meant ? `; did you mean "${prefix}${meant}"?` : "";
      warnOnce(`${method} has no option ${JSON.stringify(prefix + name)}${hint}`);
    }
  }
}

function likelyMeant(name: string, known: string[]): string | undefined {
  const plain = (word: string) => word.replaceAll(/[_-]|Ms$/g, "").toLowerCase();
  const like = (option: string) => plain(option) === plain(name) || option === ALIASES.get(name);
  const inWait = known.includes("wait") ? WAIT.find(like) : undefined;
  return known.find(like) ?? (inWait && `wait.${inWait}`);
}

function warnOnce(message: string): void {
  if (warned.has(message) || warned.size >= MAX_WARNINGS) return;
  warned.add(message);
  process.emitWarning(`ptyrpc: ${message}`, { code: "PTYRPC_UNKNOWN_OPTION" });
}
