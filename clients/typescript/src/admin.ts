/** The client for AdminService. Its calls are made once, with no retries. */

import type { CallOptions, Connection } from "./connection.js";
import { AdminServiceService, type DrainResponse } from "./gen/ptyrpc/v1/admin_service.js";
import { optionalDuration } from "./requests.js";

export interface DrainOptions extends CallOptions {
  /** How long sessions may keep running. The default is the server's `drain_timeout`. */
  timeoutMs?: number;
}

/** Operates the client's node. It needs the role `admin`. */
export class Admin {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Takes the node out of service. It stops when its sessions have ended, or the time is up. */
  async drain({ timeoutMs, signal }: DrainOptions = {}): Promise<DrainResponse> {
    const request = { timeout: optionalDuration("timeoutMs", timeoutMs) };
    return this.#connection.unary(AdminServiceService.drain, request, "", signal);
  }
}
