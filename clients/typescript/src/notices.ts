import { nodeOf, type Connection } from "./connection.js";
import { hasReason } from "./errors.js";
import { PtyServiceService, type ExitEvent } from "./gen/ptyrpc/v1/pty_service.js";
import type { Session } from "./gen/ptyrpc/v1/session.js";
import { Retries } from "./retries.js";
import type { Settings } from "./settings.js";

const IDS_PER_CALL = 1000;
// This is well over the 1,000 notices that a server keeps for one principal.
const MAX_REMEMBERED_IDS = 10_000;
// A result that has already arrived is delayed at most this long while its exit notice is
// acknowledged.
const ACKNOWLEDGE_TIMEOUT_MS = 5000;

/**
 * Records which sessions' exits have been delivered to the caller, and which of their exit notices
 * have not yet been acknowledged to the server.
 */
export class NoticeTracker {
  readonly #delivered = new Set<string>();
  readonly #unacknowledged = new Set<string>();

  constructor(
    private readonly connection: Connection,
    private readonly settings: Settings,
  ) {}

  wasDelivered(id: string): boolean {
    return this.#delivered.has(id);
  }

  /** Acknowledges the exit notices of any ended sessions that are about to be returned. */
  async acknowledgeExits(...sessions: (Session | undefined)[]): Promise<void> {
    if (this.#markDelivered(sessions)) await this.flushAcknowledgements();
  }

  /**
   * Yields an exit, and acknowledges its notice only after the caller's loop body has run. If the
   * process dies in that body, the server still has the notice to deliver again.
   */
  async *yieldThenAcknowledge<End extends ExitEvent>(end: End): AsyncGenerator<End, void> {
    const hasNotice = this.#markDelivered([end.session]);
    try {
      yield end;
    } finally {
      if (hasNotice) await this.flushAcknowledgements();
    }
  }

  /**
   * Records the delivery of those sessions that have ended and can have an exit notice. Returns
   * whether there were any.
   */
  #markDelivered(sessions: readonly (Session | undefined)[]): boolean {
    let any = false;
    for (const session of sessions) {
      if (!session?.exit || !session.notifyOnExit || session.owner !== this.settings.owner)
        continue;
      remember(this.#delivered, session.id);
      remember(this.#unacknowledged, session.id);
      any = true;
    }
    return any;
  }

  /** Sends the outstanding acknowledgements. Any that fail are sent again next time. */
  async flushAcknowledgements(): Promise<void> {
    if (this.#unacknowledged.size === 0) return;
    await this.acknowledge(
      [...this.#unacknowledged],
      AbortSignal.timeout(ACKNOWLEDGE_TIMEOUT_MS),
    ).catch(() => {});
  }

  async acknowledge(ids: readonly string[], signal?: AbortSignal): Promise<void> {
    const byNode = [...new Set(ids.map(nodeOf))].map(async (node) => {
      const rest = ids.filter((id) => nodeOf(id) === node);
      while (rest.length > 0) {
        const batch = rest.splice(0, IDS_PER_CALL);
        const retries = new Retries(this.connection, this.settings.retryMs, signal);
        const forget = () => {
          for (const id of batch) this.#unacknowledged.delete(id);
        };
        try {
          await retries.call(PtyServiceService.acknowledge, { ids: batch }, batch[0]);
          forget();
        } catch (error) {
          // An observer may not acknowledge, and has no notices. Trying again would not help.
          if (hasReason(error, "ROLE_REQUIRED")) forget();
          throw error;
        }
      }
    });
    await Promise.all(byNode);
  }
}

/** Adds `id` to the set, and drops the oldest ids once the set is over its limit. */
function remember(ids: Set<string>, id: string): void {
  ids.add(id);
  for (const oldest of ids) {
    if (ids.size <= MAX_REMEMBERED_IDS) break;
    ids.delete(oldest);
  }
}
