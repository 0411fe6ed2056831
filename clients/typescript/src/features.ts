/**
 * Checking that a server knows the fields that a request relies on. A server ignores a field that
 * it does not know, so it would not do what was asked.
 */

import { status } from "@grpc/grpc-js";
import type { Connection, Method } from "./connection.js";
import { PtyrpcError } from "./errors.js";
import { AdminServiceService } from "./gen/ptyrpc/v1/admin_service.js";
import * as pb from "./gen/ptyrpc/v1/pty_service.js";

const service = pb.PtyServiceService;

/** The request fields that the first release lacks. */
type AddedFields = Partial<
  Pick<pb.SpawnRequest, "inheritedEnv" | "project" | "wait" | "stdin" | "shell"> &
    Pick<pb.SpawnRequest, "sandbox" | "defaultSandbox"> &
    Pick<pb.WriteRequest, "closeStdin" | "controlToken"> &
    Pick<pb.ReadRequest, "column"> &
    Pick<pb.WatchRequest, "lease" | "timed"> &
    Pick<pb.CloseOwnerRequest, "keepOutput">
>;

/**
 * The methods that the first release lacks, each with its feature. They need no check beforehand:
 * an older server refuses them by itself.
 */
const ADDED_METHODS = new Map<string, string>([
  [service.run.path, "shell"],
  [service.listCommands.path, "shell"],
  [service.waitAny.path, "wait_any"],
  [AdminServiceService.reload.path, "reload"],
]);

/** Returns the names of the features that a request uses. */
export function featuresOf(request: AddedFields): string[] {
  const uses = {
    inherited_env: Object.keys(request.inheritedEnv ?? {}).length,
    project: request.project,
    rendered: request.wait?.rendered,
    column: request.column,
    lease: request.lease,
    keep_output: request.keepOutput,
    stdin: request.stdin || request.closeStdin,
    shell: request.shell || request.wait?.commandDone,
    listening: request.wait?.listening,
    sandbox: request.sandbox || request.defaultSandbox,
    control: request.controlToken || request.wait?.controlReleased,
    timed: request.timed,
  };
  return Object.entries(uses).flatMap(([name, used]) => (used ? [name] : []));
}

/** Sends a request once, or throws SERVER_TOO_OLD if the server would not understand all of it. */
export async function checkedCall<Request extends object, Response>(
  connection: Connection,
  method: Method<Request, Response>,
  request: Request,
  id: string,
  signal?: AbortSignal,
  graceMs = 0,
): Promise<Response> {
  const methodFeature = ADDED_METHODS.get(method.path);
  // Control is the only feature that came after those methods, and that their requests use.
  const names = featuresOf(request).filter((name) => !methodFeature || name === "control");
  await requireOfNode(connection, names, id, signal);
  try {
    return await connection.unary(method, request, id, signal, graceMs);
  } catch (error) {
    if (methodFeature && error instanceof PtyrpcError && error.code === status.UNIMPLEMENTED) {
      await requireOfNode(connection, [methodFeature], id, signal);
    }
    throw error;
  }
}

/**
 * Requires `names` of the node of `id`, or else of the owner's node. With no names, nothing is
 * asked. Every attempt at a call does this again, because an older server may have taken over.
 */
export async function requireOfNode(
  connection: Connection,
  names: string[],
  id: string,
  signal?: AbortSignal,
): Promise<void> {
  while (names.length > 0) {
    const asked = connection.nodeFor(id);
    const info = await connection.unary(service.getServerInfo, {}, id, signal);
    if (!id) connection.node ||= info.node;
    // A concurrent call may have pinned another node meanwhile, and then that one must answer.
    if ([asked, info.node].includes(connection.nodeFor(id))) {
      checkFeatures(info, names);
      return;
    }
  }
}

/** Throws SERVER_TOO_OLD unless the server has every named feature. */
export function checkFeatures({ features, version }: pb.GetServerInfoResponse, names: string[]) {
  const feature = names.find((name) => !features.includes(name));
  if (feature === undefined) return;
  const problem = `the server (version ${version}) lacks the feature ${JSON.stringify(feature)}`;
  const message = `${problem}; restart or upgrade the server`;
  throw new PtyrpcError(message, status.FAILED_PRECONDITION, "SERVER_TOO_OLD", { feature });
}

/** Returns the error for a Spawn whose reply shows that its sandbox was not applied. */
export function ranUnconfined(profile: string, id: string, killed: boolean): PtyrpcError {
  const problem = `the server started ${id} without the sandbox ${JSON.stringify(profile)}`;
  const outcome = killed ? "so it has been killed" : "and it could not be killed";
  const message = `${problem}, ${outcome}; upgrade every server behind this address`;
  const metadata = { feature: "sandbox", id };
  return new PtyrpcError(message, status.FAILED_PRECONDITION, "SERVER_TOO_OLD", metadata);
}
