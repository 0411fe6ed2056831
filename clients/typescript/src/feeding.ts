/** Feeding a session more input than one Write takes, at the pace at which the command reads it. */

import type { Calls } from "./calls.js";
import type { CallOptions } from "./connection.js";
import { hasReason } from "./errors.js";
import { PtyServiceService } from "./gen/ptyrpc/v1/pty_service.js";
import { writeRequest } from "./requests.js";

const WRITE_BYTES = 65_536;
const FIRST_PAUSE_MS = 1;
const LONGEST_PAUSE_MS = 200;

export interface FeedOptions extends CallOptions {
  /** Close the session's `stdin` pipe after the last byte. */
  closeStdin?: boolean;
  /** The token from `takeControl`, which is required while someone has control. */
  controlToken?: string;
}

/** Returns a copy of the input as bytes, with text in UTF-8. */
export function inputBytes(input: unknown): Buffer {
  if (typeof input === "string" || input instanceof Uint8Array) return Buffer.from(input);
  throw new TypeError("input must be a string or a Uint8Array");
}

/** Sends all of `input`, and returns whether the session took all of it. */
export async function feed(calls: Calls, id: string, input: Buffer, options: FeedOptions) {
  let pauseMs = FIRST_PAUSE_MS;
  // Closing takes a Write even if there is nothing to send.
  for (let start = 0; start < Math.max(input.length, options.closeStdin ? 1 : 0);) {
    const end = start + WRITE_BYTES;
    const closeStdin = options.closeStdin && end >= input.length;
    const request = writeRequest(id, {
      rawBytes: input.subarray(start, end),
      closeStdin,
      controlToken: options.controlToken,
    });
    try {
      await calls.retries(options).call(PtyServiceService.write, request, id);
      [start, pauseMs] = [end, FIRST_PAUSE_MS];
    } catch (error) {
      if (hasReason(error, "NOT_RUNNING", "STDIN_CLOSED")) return false;
      if (!hasReason(error, "INPUT_FULL")) throw error;
      await calls.connection.pause(pauseMs, options.signal);
      pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS);
    }
  }
  return true;
}
