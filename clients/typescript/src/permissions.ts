/** The client for PermissionService. Its calls are made once, with no retries. */

import type { CallOptions, Connection } from "./connection.js";
import * as pb from "./gen/ptyrpc/v1/permission_service.js";
import { everyPage } from "./pages.js";
import { warnOfUnknown } from "./unknown-options.js";

const service = pb.PermissionServiceService;

export type AskEvent = { type: "ask"; ask: pb.Ask } | { type: "ended"; id: string };
export type AnswerOptions = CallOptions & Partial<Omit<pb.AnswerAskRequest, "id" | "decision">>;

/** Answers asks, which are calls that wait for approval. It needs the role `approver`. */
export class Permissions {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Returns the node's pending asks, oldest first. */
  async listAsks(options: CallOptions = {}): Promise<pb.Ask[]> {
    warnOfUnknown("listAsks", options);
    const pages = await everyPage((request) =>
      this.#connection.unary(service.listAsks, request, "", options.signal),
    );
    return pages.flatMap((page) => page.asks);
  }

  /** Yields the pending asks, and then an event whenever an ask is raised or ends. */
  async *watchAsks(options: CallOptions = {}): AsyncGenerator<AskEvent, void> {
    warnOfUnknown("watchAsks", options);
    for await (const event of this.#connection.stream(service.watchAsks, {}, "", options.signal)) {
      if (event.ask) yield { type: "ask", ask: event.ask };
      else if (event.endedId) yield { type: "ended", id: event.endedId };
    }
  }

  /** Allows or refuses the call that an ask is holding. */
  answerAsk(
    id: string,
    decision: pb.Decision,
    options: AnswerOptions = {},
  ): Promise<pb.AnswerAskResponse> {
    warnOfUnknown("answerAsk", options);
    const request = pb.AnswerAskRequest.fromPartial({ ...options, id, decision });
    return this.#connection.unary(service.answerAsk, request, id, options.signal);
  }

  /** Returns the node's stored approvals, oldest first. */
  async listApprovals(options: CallOptions = {}): Promise<pb.Approval[]> {
    warnOfUnknown("listApprovals", options);
    const pages = await everyPage((request) =>
      this.#connection.unary(service.listApprovals, request, "", options.signal),
    );
    return pages.flatMap((page) => page.approvals);
  }

  /** Deletes a stored approval. `revoked` is false if there was none. */
  revokeApproval(id: string, options: CallOptions = {}): Promise<pb.RevokeApprovalResponse> {
    warnOfUnknown("revokeApproval", options);
    return this.#connection.unary(service.revokeApproval, { id }, id, options.signal);
  }
}
