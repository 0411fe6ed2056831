import type { CallOptions, Connection, Method } from "./connection.js";
import { isTransient } from "./errors.js";
import { checkedCall } from "./features.js";
import type { WaitCondition } from "./gen/ptyrpc/v1/wait.js";
import { toDuration, toMilliseconds } from "./requests.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;
const DEFAULT_WAIT_MS = 30_000;
// An attempt that lasts this long before it fails is assumed to have reached the server.
const CONNECTED_AFTER_MS = 1000;

/**
 * Retries one call with back-off. The `retryMs` limit is counted from the first failure, not from
 * the start of the call.
 */
export class Retries {
  #failures = 0;
  #giveUpAt = 0;

  constructor(
    private readonly connection: Connection,
    private readonly retryMs: number,
    private readonly signal: CallOptions["signal"],
    private readonly graceMs = 0,
  ) {}

  /** Records that the server was reached, so that the next failure starts a new outage. */
  reset(): void {
    this.#failures = 0;
  }

  /** Resolves when the next attempt is due. Throws `error` if the call should not be retried. */
  async pauseAfter(error: unknown): Promise<void> {
    this.connection.throwIfStopped(this.signal);
    if (this.#failures === 0) this.#giveUpAt = performance.now() + this.retryMs;
    const left = this.#giveUpAt - performance.now();
    if (!isTransient(error) || left <= 0) throw error;
    const pause = Math.min(FIRST_PAUSE_MS * 2 ** this.#failures++, LONGEST_PAUSE_MS);
    await this.connection.pause(Math.min(pause * (0.5 + Math.random() / 2), left), this.signal);
  }

  /**
   * Makes a call that is safe to repeat, retrying while the server is unavailable. If the request
   * has a `wait`, each retry gets only what is left of that wait's timeout.
   */
  async call<Request extends object, Response>(
    method: Method<Request, Response>,
    request: Request & { wait?: WaitCondition },
    id = "",
    onRetry: () => void = () => {},
  ): Promise<Response> {
    const { wait } = request;
    let waitLeft = wait ? toMilliseconds(wait.timeout) || DEFAULT_WAIT_MS : 0;
    for (;;) {
      const began = performance.now();
      try {
        return await checkedCall(this.connection, method, request, id, this.signal, this.graceMs);
      } catch (error) {
        const lasted = performance.now() - began;
        if (wait && waitLeft > 0) {
          if (lasted > CONNECTED_AFTER_MS) this.reset();
          waitLeft -= lasted;
          request = { ...request, wait: { ...wait, timeout: toDuration(Math.max(waitLeft, 1)) } };
        }
        await this.pauseAfter(error);
        onRetry();
      }
    }
  }
}
