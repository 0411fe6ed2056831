/** Taking control of a session's input, and giving it back. */

import { status } from "@grpc/grpc-js";
import type { Calls } from "./calls.js";
import type { CallOptions, Connection } from "./connection.js";
import { PtyrpcError } from "./errors.js";
import { requireOfNode } from "./features.js";
import { PtyServiceService, type TakeControlResponse } from "./gen/ptyrpc/v1/pty_service.js";
import type { Session } from "./gen/ptyrpc/v1/session.js";
import { waitCondition } from "./requests.js";

// How long giving control back waits for the server to confirm it.
const RELEASE_TIMEOUT_MS = 5000;
const UNTIL_RELEASED = { controlReleased: true, timeoutMs: 250, maxTextBytes: 1 };

/** Control of a session's input, from `Client.takeControl`. */
export interface Control {
  /** The `controlToken` to pass to `write`, `run` and `resize`. */
  readonly token: string;
  /** The session as it was when control was taken. */
  readonly session: Session;
  /**
   * Resolves when the session ends or `release` is called. It rejects if control was lost, as when
   * the connection breaks or the call is aborted.
   */
  ended(): Promise<void>;
  /**
   * Gives control back. It resolves once the server has released it and restored the terminal's
   * size, so that the next `write` needs no token. It is safe to call more than once.
   */
  release(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

type Messages = AsyncGenerator<TakeControlResponse, void>;

/**
 * Only the opening is retried. Others may have typed once a granted stream has broken, so the
 * application has to hear of that.
 */
export async function takeControl(calls: Calls, id: string, options: CallOptions) {
  const releasing = new AbortController();
  const signal = AbortSignal.any([releasing.signal, ...(options.signal ? [options.signal] : [])]);
  const retries = calls.retries(options);
  for (;;) {
    const messages = calls.connection.stream(PtyServiceService.takeControl, { id }, id, signal);
    try {
      const grant = await readGrant(calls.connection, messages, id, signal);
      return hold(calls.connection, grant, messages, releasing, signal);
    } catch (error) {
      await retries.pauseAfter(error);
    }
  }
}

async function readGrant(
  connection: Connection,
  messages: Messages,
  id: string,
  signal: AbortSignal,
): Promise<TakeControlResponse> {
  try {
    const first = await messages.next();
    if (first.done) throw new PtyrpcError("the stream ended early", status.UNAVAILABLE);
    return first.value;
  } catch (error) {
    if (error instanceof PtyrpcError && error.code === status.UNIMPLEMENTED) {
      await requireOfNode(connection, ["control"], id, signal);
    }
    throw error;
  }
}

function hold(
  connection: Connection,
  grant: TakeControlResponse,
  messages: Messages,
  releasing: AbortController,
  signal: AbortSignal,
): Control {
  const session = grant.session as Session;
  let cancelled = false;
  const end = (async () => {
    try {
      // The later messages are heartbeats.
      while (!(await messages.next()).done);
    } catch (error) {
      cancelled = signal.aborted;
      if (error !== releasing.signal.reason) throw error;
    }
  })();
  // An application need not call `ended`, so a loss must not become an unhandled rejection.
  const over = end.catch(() => {});
  let released: Promise<void> | undefined;
  const release = () => {
    releasing.abort();
    return (released ??= over.then(() =>
      cancelled ? confirmRelease(connection, session) : undefined,
    ));
  };
  const token = grant.controlToken;
  return { token, session, ended: () => end, release, [Symbol.asyncDispose]: release };
}

/**
 * Waits until the server has seen the control stream close. Cancelling a stream has no reply, so
 * without this the caller's next Write could overtake the cancellation and be refused. Each wait is
 * short, because somebody else may take control before it begins.
 */
async function confirmRelease(connection: Connection, granted: Session): Promise<void> {
  const { id, controller, totalBytes } = granted;
  const request = { id, position: totalBytes, wait: waitCondition(UNTIL_RELEASED) };
  const signal = AbortSignal.timeout(RELEASE_TIMEOUT_MS);
  try {
    for (;;) {
      const { result } = await connection.unary(PtyServiceService.wait, request, id, signal);
      if (result?.session?.controller !== controller) return;
      request.position = result.position;
    }
  } catch {
    // A server that cannot be reached ends control by itself.
  }
}
