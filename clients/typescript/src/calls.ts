/** The calls that take more than one request, which `Client` and `runToEnd` are built from. */

import { nodeOf, type CallOptions, type Connection } from "./connection.js";
import { hasReason } from "./errors.js";
import { featuresOf, ranUnconfined } from "./features.js";
import * as pb from "./gen/ptyrpc/v1/pty_service.js";
import { Session } from "./gen/ptyrpc/v1/session.js";
import type { Killed, Spawned } from "./replies.js";
import { Retries } from "./retries.js";
import { follow } from "./watch.js";

const service = pb.PtyServiceService;
const CLEANUP_TIMEOUT_MS = 5000;

/** Makes retried calls on one connection. It leaves exit notices to its caller. */
export class Calls {
  constructor(
    readonly connection: Connection,
    private readonly retryMs: number,
  ) {}

  retries({ signal }: CallOptions, graceMs = 0): Retries {
    return new Retries(this.connection, this.retryMs, signal, graceMs);
  }

  follow(request: pb.WatchRequest, options: CallOptions) {
    return follow(this.connection, request, this.retries(options), options.signal);
  }

  async serverInfo(options: CallOptions): Promise<pb.GetServerInfoResponse> {
    const info = await this.retries(options).call(service.getServerInfo, {});
    this.connection.node ||= info.node;
    return info;
  }

  /**
   * Learns the owner's node if it is unknown. A proxy may hash the owner to a different node
   * between two calls, and a retried Spawn must reach the same node as its first attempt. If
   * `request` needs a feature check, that check learns the node, which saves a round trip.
   */
  async pinNode(options: CallOptions, request: object = {}): Promise<void> {
    const unknown = this.connection.node === undefined;
    if (unknown && featuresOf(request).length === 0) await this.serverInfo(options);
  }

  /** Retries a Get until the server answers. It goes before a call that is not safe to repeat. */
  async awaitServer(id: string, options: CallOptions): Promise<void> {
    await this.retries(options).call(service.get, { id }, id);
  }

  /**
   * Sends a Spawn to the owner's node, and checks that it got the sandbox that it asked for. A
   * reply that comes within `graceMs` of an abort is still returned.
   */
  async spawn(request: pb.SpawnRequest, options: CallOptions, graceMs = 0): Promise<Spawned> {
    await this.pinNode(options, request);
    const response = (await this.retries(options, graceMs).call(service.spawn, request)) as Spawned;
    const { id, sandbox } = response.session;
    this.connection.node ||= nodeOf(id);
    const profile = request.sandbox || request.defaultSandbox;
    if (profile && profile !== "none" && !sandbox) {
      // The server that took the Spawn is not the one that passed the feature check.
      const failure = await this.killBriefly({ id, cleanup: false });
      throw ranUnconfined(profile, id, !failure);
    }
    return response;
  }

  async kill(request: pb.KillRequest, options: CallOptions): Promise<Killed> {
    const { id, cleanup } = request;
    // Check that the session exists first. Otherwise a retry could mistake an id that never existed
    // for one that an earlier attempt removed.
    if (cleanup) await this.awaitServer(id, options);
    const attempts = { repeated: false };
    try {
      return (await this.retries(options).call(service.kill, request, id, () => {
        attempts.repeated = true;
      })) as Killed;
    } catch (error) {
      if (cleanup && attempts.repeated && hasReason(error, "SESSION_NOT_FOUND")) {
        return { outcome: pb.Outcome.ALREADY_ENDED, session: Session.create({ id }) };
      }
      throw error;
    }
  }

  /** Tries for a few seconds to kill a session. It returns the failure, if any, and never throws. */
  async killBriefly(request: pb.KillRequest): Promise<unknown> {
    const retries = this.retries({ signal: AbortSignal.timeout(CLEANUP_TIMEOUT_MS) });
    return retries.call(service.kill, request, request.id).then(
      () => undefined,
      (error: unknown) => error,
    );
  }
}
