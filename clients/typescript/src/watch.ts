import { status, type Metadata } from "@grpc/grpc-js";
import type { Connection } from "./connection.js";
import { PtyrpcError } from "./errors.js";
import { featuresOf, requireOfNode } from "./features.js";
import {
  PtyServiceService,
  type ExitEvent,
  type GapEvent,
  type MatchEvent,
  type OutputEvent,
  type ResizeEvent,
  type WatchRequest,
  type WatchResponse,
} from "./gen/ptyrpc/v1/pty_service.js";
import type { Retries } from "./retries.js";

export type WatchEvent =
  | ({ type: "output" } & OutputEvent)
  | ({ type: "gap" } & GapEvent)
  | ({ type: "match" } & MatchEvent)
  | ({ type: "resize" } & ResizeEvent)
  | ({ type: "exit" } & ExitEvent);

/**
 * Yields a Watch's events, and reconnects whenever the stream breaks. Heartbeats and unknown events
 * are left out.
 */
export async function* follow(
  connection: Connection,
  request: WatchRequest,
  retries: Retries,
  signal?: AbortSignal,
): AsyncGenerator<WatchEvent, void> {
  const progress = new WatchProgress(request);
  const onHeader = (header: Metadata) => {
    retries.reset();
    const [start] = header.get("ptyrpc-position");
    if (start) progress.startedAt(Number(start));
  };
  for (;;) {
    try {
      const rest = progress.nextRequest();
      await requireOfNode(connection, featuresOf(rest), rest.id, signal);
      const stream = connection.stream(PtyServiceService.watch, rest, rest.id, signal, onHeader);
      for await (const response of stream) {
        const event = progress.advance(response);
        if (event) yield event;
        if (event?.type === "exit" && !request.notices) return;
      }
      throw new PtyrpcError("the stream ended early", status.UNAVAILABLE);
    } catch (error) {
      await retries.pauseAfter(error);
    }
  }
}

/**
 * Drops the resize events that a reopened stream repeats. A stream sends every resize at or after
 * the position where it starts, ordered by position and then by time. Several can share both, so
 * those that were delivered at the latest are counted.
 */
class ResizeFilter {
  #position = 0;
  #time = 0;
  #delivered = 0;
  #seen = 0;

  /** Prepares for a new stream. The output before `position` has been delivered. */
  reopen(position: number): void {
    this.#moveTo(position, 0);
    this.#seen = 0;
  }

  isNew({ position, time }: ResizeEvent): boolean {
    if (!this.#moveTo(position, time?.getTime() ?? 0) || ++this.#seen <= this.#delivered)
      return false;
    this.#delivered = this.#seen;
    return true;
  }

  /** Returns false if something after this position and time has been delivered. */
  #moveTo(position: number, time: number): boolean {
    const order = position - this.#position || time - this.#time;
    if (order > 0)
      [this.#position, this.#time, this.#delivered, this.#seen] = [position, time, 0, 0];
    return order >= 0;
  }
}

/** Tracks how much output a Watch has delivered, so that a new stream can resume there. */
class WatchProgress {
  #request: WatchRequest;
  #delivered: number;
  readonly #resizes = new ResizeFilter();

  constructor(request: WatchRequest) {
    this.#request = request;
    this.#delivered = request.position;
  }

  /** Replaces `fromNow` with the server's start position, so that a new stream skips nothing. */
  startedAt(position: number): void {
    if (!this.#request.fromNow) return;
    this.#request = { ...this.#request, fromNow: false, position };
    this.#delivered = position;
  }

  /** Returns the request for a stream that resumes after what has been delivered. */
  nextRequest(): WatchRequest {
    this.#resizes.reopen(this.#delivered);
    // The matching line may have begun before the stream broke. So an unfinished search restarts
    // from its original position, and `advance` drops the repeated output.
    const searching = this.#request.pattern || this.#request.literals.length > 0;
    return searching ? this.#request : { ...this.#request, position: this.#delivered };
  }

  /** Returns the part of a response that has not been delivered yet, if there is any. */
  advance({ output, gap, resize, match, exit }: WatchResponse): WatchEvent | undefined {
    const from = this.#delivered;
    if (output && output.position + output.data.length > from) {
      this.#delivered = output.position + output.data.length;
      const position = Math.max(output.position, from);
      const data = output.data.subarray(position - output.position);
      return { type: "output", ...output, position, data };
    }
    if (gap && gap.end > from) {
      this.#delivered = gap.end;
      return { type: "gap", ...gap, start: Math.max(gap.start, from) };
    }
    if (resize && this.#resizes.isNew(resize)) return { type: "resize", ...resize };
    if (match) {
      this.#request = { ...this.#request, pattern: "", literals: [] };
      return { type: "match", ...match };
    }
    return exit && { type: "exit", ...exit };
  }
}
