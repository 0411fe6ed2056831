/**
 * Checking that a server knows the fields that a request relies on. A server ignores a field that
 * it does not know, so it would do something else than was asked.
 */

import { status } from "@grpc/grpc-js";
import { PtyrpcError } from "./errors.js";
import type * as pb from "./gen/ptyrpc/v1/pty_service.js";

/** The request fields that the first release lacks. */
export type AddedFields = Partial<
  Pick<pb.SpawnRequest, "inheritedEnv" | "project" | "wait"> &
    Pick<pb.ReadRequest, "column"> &
    Pick<pb.WatchRequest, "lease"> &
    Pick<pb.CloseOwnerRequest, "keepOutput">
>;

/** Returns the names of the features that a request uses. */
export function featuresOf(request: AddedFields): string[] {
  const uses = {
    inherited_env: Object.keys(request.inheritedEnv ?? {}).length,
    project: request.project,
    rendered: request.wait?.rendered,
    column: request.column,
    lease: request.lease,
    keep_output: request.keepOutput,
  };
  return Object.entries(uses).flatMap(([name, used]) => (used ? [name] : []));
}

/** Throws SERVER_TOO_OLD unless the server has every named feature. */
export function checkFeatures({ features, version }: pb.GetServerInfoResponse, names: string[]) {
  const feature = names.find((name) => !features.includes(name));
  if (feature === undefined) return;
  const problem = `the server (version ${version}) lacks the feature ${JSON.stringify(feature)}`;
  const message = `${problem}; restart or upgrade the server`;
  throw new PtyrpcError(message, status.FAILED_PRECONDITION, "SERVER_TOO_OLD", { feature });
}
