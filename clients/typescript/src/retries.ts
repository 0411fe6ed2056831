import type { CallOptions, Connection, Method } from "./connection.js";
import { isTransient } from "./errors.js";
import type { WaitCondition } from "./gen/ptyrpc/v1/wait.js";
import { toDuration, toMilliseconds } from "./requests.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;
const DEFAULT_WAIT_MS = 30_000;
// An attempt that lasted this long had reached the server.
const CONNECTED_AFTER_MS = 1000;

/** Paces one call's attempts. Its time runs from the first failure, not from the call's start. */
export class Retries {
  #failures = 0;
  #giveUpAt = 0;

  constructor(
    private readonly connection: Connection,
    private readonly retryMs: number,
    private readonly signal: CallOptions["signal"],
  ) {}

  /** The server has been reached, so the next failure begins a new outage. */
  reset(): void {
    this.#failures = 0;
  }

  /** Resolves when it is time for another attempt, and throws `error` if there will be none. */
  async pauseAfter(error: unknown): Promise<void> {
    this.connection.throwIfStopped(this.signal);
    if (this.#failures === 0) this.#giveUpAt = performance.now() + this.retryMs;
    const left = this.#giveUpAt - performance.now();
    if (!isTransient(error) || left <= 0) throw error;
    const pause = Math.min(FIRST_PAUSE_MS * 2 ** this.#failures++, LONGEST_PAUSE_MS);
    await this.connection.pause(Math.min(pause * (0.5 + Math.random() / 2), left), this.signal);
  }

  /** Makes a call that is safe to repeat. A repeated wait gets what is left of its timeout. */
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
        return await this.connection.unary(method, request, id, this.signal);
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
