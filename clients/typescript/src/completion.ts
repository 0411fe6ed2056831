/** Running a command to its end in one call, in a session that is removed afterwards. */

import type { Calls } from "./calls.js";
import type { CallOptions } from "./connection.js";
import { closedError, hasReason, invalidField } from "./errors.js";
import { feed, inputBytes } from "./feeding.js";
import { WatchRequest, type SpawnRequest } from "./gen/ptyrpc/v1/pty_service.js";
import { Cause, Mode, Stream, type Session } from "./gen/ptyrpc/v1/session.js";
import { spawnRequest, type SpawnOptions } from "./requests.js";

const DEFAULT_OUTPUT_BYTES = 64 * 1024 * 1024;
// An aborted call waits this long for its Spawn's reply, so that it can remove the session. Only a
// Spawn that waits for approval takes longer.
const LATE_REPLY_MS = 2000;

/** The options of `spawn` that `runToEnd` lacks. */
export const SPAWN_ONLY = ["wait", "stdin", "shell", "notifyOnExit", "requestId"] as const;

export interface RunToEndOptions extends Omit<SpawnOptions, (typeof SPAWN_ONLY)[number]> {
  /** What to feed to the command's stdin, which is then closed. */
  input?: string | Uint8Array;
  /** How much to keep of the start of stdout, and likewise of stderr: 64 MiB by default. */
  maxOutputBytes?: number;
  /** `Mode.PIPES` by default. */
  mode?: Mode;
}

/** A command that has ended, with its output. */
export interface Completed {
  /** The exit status, 128 plus a signal's number, or -1 if it is unknown. */
  exitCode: number;
  /** The standard output, or with `Mode.PTY` everything that was written to the terminal. */
  stdout: Buffer;
  /** The standard error. It is empty with `Mode.PTY`. */
  stderr: Buffer;
  /** How much output is missing from `stdout` and `stderr`. If it is 0, they are whole. */
  droppedBytes: number;
  /** Whether `timeoutMs` ended the command. */
  timedOut: boolean;
  /** The session as it ended. It is no longer on the server. */
  session: Session;
}

/** Runs a client's `runToEnd` calls, and sees to it that none leaves its session behind. */
export class TemporarySessions {
  readonly #running = new Map<AbortController, Promise<Completed>>();
  /** The sessions that could not be removed when their calls ended. */
  readonly #leftOver = new Set<string>();
  #closed = false;

  constructor(private readonly calls: Calls) {}

  async run(command: string, args: readonly string[], options: RunToEndOptions) {
    const { signal, maxOutputBytes = DEFAULT_OUTPUT_BYTES } = options;
    if (!(maxOutputBytes >= 0)) {
      throw new RangeError(`maxOutputBytes must be 0 or more, not ${maxOutputBytes}`);
    }
    const input = inputBytes(options.input ?? "");
    const request = spawnRequest(command, args, {
      ...options,
      ...Object.fromEntries(SPAWN_ONLY.map((name) => [name, undefined])),
      stdin: input.length > 0,
    });
    if (request.mode === Mode.UNSPECIFIED) request.mode = Mode.PIPES;
    if (request.stdin && request.mode !== Mode.PIPES) {
      throw invalidField("input", "needs Mode.PIPES, because a terminal would alter it");
    }
    signal?.throwIfAborted();
    if (this.#closed) throw closedError();

    const stop = new AbortController();
    const onAbort = () => {
      stop.abort(signal?.reason);
    };
    signal?.addEventListener("abort", onAbort);
    const running = this.#runInSession(request, input, maxOutputBytes, stop);
    this.#running.set(stop, running);
    try {
      return await running;
    } finally {
      this.#running.delete(stop);
      signal?.removeEventListener("abort", onAbort);
    }
  }

  /** Fails the calls in progress, and removes every session that remains. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const stop of this.#running.keys()) stop.abort(closedError());
    const removals = [...this.#leftOver].map((id) => this.#remove(id));
    await Promise.allSettled([...this.#running.values(), ...removals]);
  }

  async #runInSession(
    request: SpawnRequest,
    input: Buffer,
    maxBytes: number,
    stop: AbortController,
  ): Promise<Completed> {
    const { signal } = stop;
    const { id } = (await this.calls.spawn(request, { signal }, LATE_REPLY_MS)).session;
    try {
      // The server keeps only so much output, so it is collected while the input is being fed.
      feed(this.calls, id, input, { closeStdin: request.stdin, signal }).catch((error: unknown) => {
        stop.abort(error);
      });
      return await collect(this.calls, id, maxBytes, { signal });
    } finally {
      stop.abort();
      await this.#remove(id);
    }
  }

  async #remove(id: string): Promise<void> {
    const failure = await this.calls.killBriefly({ id, cleanup: true });
    if (failure && !hasReason(failure, "SESSION_NOT_FOUND")) this.#leftOver.add(id);
    else this.#leftOver.delete(id);
  }
}

/** Reads a session's output from its start to its end, and keeps the start of each stream. */
async function collect(calls: Calls, id: string, maxBytes: number, options: CallOptions) {
  const [out, err] = [new Head(maxBytes), new Head(maxBytes)];
  for await (const event of calls.follow(WatchRequest.create({ id }), options)) {
    if (event.type === "output") (event.stream === Stream.STDERR ? err : out).add(event.data);
    if (event.type !== "exit" || !event.session?.exit) continue;
    const { session } = event;
    const { code = -1, cause, unsavedBytes } = event.session.exit;
    const [stdout, stderr] = [Buffer.concat(out.chunks), Buffer.concat(err.chunks)];
    const droppedBytes = session.totalBytes + unsavedBytes - stdout.length - stderr.length;
    const timedOut = cause === Cause.TIMEOUT;
    return { exitCode: code, stdout, stderr, droppedBytes, timedOut, session };
  }
  throw new Error(`the server did not report how ${id} ended`);
}

/** The first bytes of a stream. */
class Head {
  readonly chunks: Uint8Array[] = [];

  constructor(private room: number) {}

  add(data: Uint8Array): void {
    if (this.room > 0) this.chunks.push(data.subarray(0, this.room));
    this.room -= data.length;
  }
}
