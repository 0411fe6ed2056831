/** The client for AdminService. Its calls are made once, with no retries. */

import type { CallOptions, Connection } from "./connection.js";
import { checkedCall } from "./features.js";
import {
  AdminServiceService,
  type DrainResponse,
  type ReloadResponse,
} from "./gen/ptyrpc/v1/admin_service.js";
import { optionalDuration } from "./requests.js";
import { warnOfUnknown } from "./unknown-options.js";

export interface DrainOptions extends CallOptions {
  /** How long sessions may keep running. The default is the server's `drain_timeout`. */
  timeoutMs?: number;
}

/** Operates the client's node. It needs the role `admin`, or `local` on a Unix socket. */
export class Admin {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Takes the node out of service. It stops when its sessions have ended, or the time is up. */
  async drain(options: DrainOptions = {}): Promise<DrainResponse> {
    warnOfUnknown("drain", options);
    const { timeoutMs, signal } = options;
    const request = { timeout: optionalDuration("timeoutMs", timeoutMs) };
    return this.#connection.unary(AdminServiceService.drain, request, "", signal);
  }

  /**
   * Makes the node read its rules and principals again, and reopen its audit log. `needsRestart`
   * lists the changed config keys that only a restart applies.
   */
  async reload(options: CallOptions = {}): Promise<ReloadResponse> {
    warnOfUnknown("reload", options);
    return checkedCall(this.#connection, AdminServiceService.reload, {}, "", options.signal);
  }
}
