import * as grpc from "@grpc/grpc-js";
import { isLocal } from "./addresses.js";
import { closedError, fromServiceError } from "./errors.js";
import { fitsMetadata, type Settings } from "./settings.js";

/** One entry of a generated service definition. */
export interface Method<Request, Response> {
  path: string;
  requestSerialize: (request: Request) => Buffer;
  responseDeserialize: (bytes: Buffer) => Response;
}

export interface CallOptions {
  /**
   * Aborts the call, which then throws the signal's reason. Use `AbortSignal.timeout` to set a
   * deadline.
   */
  signal?: AbortSignal;
}

const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  // With gRPC's default back-off, noticing a restarted server could take two minutes.
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1000,
  "grpc.use_local_subchannel_pool": 1,
  // Without keepalive pings, a Watch would hang for ever if the server vanished without resetting
  // the connection.
  "grpc.keepalive_time_ms": 30_000,
  "grpc.keepalive_timeout_ms": 20_000,
};

/**
 * Returns the node that an id names, or "" if it names none. It also returns "" for a name that
 * gRPC metadata cannot carry, and leaves the server to reject that id.
 */
export function nodeOf(id: unknown): string {
  if (typeof id !== "string") throw new TypeError("id must be a string, such as session.id");
  const node = id.split(".").slice(1).join(".");
  return fitsMetadata(node) ? node : "";
}

/** A gRPC channel that adds the owner, token and node to each call. It never retries. */
export class Connection {
  /** The owner's node: "" if it has no name, and undefined until it is known. */
  node: string | undefined;
  readonly #settings: Settings;
  readonly #client: grpc.Client;
  readonly #cancellers = new Set<() => void>();
  #closed = false;

  constructor(settings: Settings) {
    this.node = settings.node || undefined;
    this.#settings = settings;
    this.#client = new grpc.Client(settings.target, settings.credentials, {
      ...CHANNEL_OPTIONS,
      "grpc.enable_http_proxy": isLocal(settings.target) ? 0 : 1,
    });
  }

  /** Returns the node that `id` names, or else the owner's node. It is "" if neither is known. */
  nodeFor(id: string): string {
    return nodeOf(id) || (this.node ?? "");
  }

  /**
   * Makes a unary call on `nodeFor(id)`. Once it has been sent, an abort takes effect only after
   * `graceMs`, so that the caller can undo a request that the server had begun to act on.
   */
  async unary<Request, Response>(
    { path, requestSerialize, responseDeserialize }: Method<Request, Response>,
    request: Request,
    id = "",
    signal?: AbortSignal,
    graceMs = 0,
  ): Promise<Response> {
    this.throwIfStopped(signal);
    // Serialize here, so that a value of the wrong type is not reported as a gRPC failure.
    const bytes = requestSerialize(request);
    let release = () => {};
    let grace: NodeJS.Timeout | undefined;
    try {
      return await new Promise<Response>((resolve, reject) => {
        const call = this.#client.makeUnaryRequest(
          path,
          () => bytes,
          responseDeserialize,
          request,
          this.#metadata(id),
          (error, response) => {
            if (error) reject(error);
            else resolve(response as Response);
          },
        );
        release = this.#whenStopped(signal, () => {
          if (graceMs && !this.#closed) grace = setTimeout(call.cancel.bind(call), graceMs);
          else call.cancel();
        });
      });
    } catch (error) {
      throw this.#failure(error, signal);
    } finally {
      clearTimeout(grace);
      release();
    }
  }

  /** Yields the responses of a server stream, which is routed in the same way as `unary`. */
  async *stream<Request, Response>(
    { path, requestSerialize, responseDeserialize }: Method<Request, Response>,
    request: Request,
    id = "",
    signal?: AbortSignal,
    onHeader: (header: grpc.Metadata) => void = () => {},
  ): AsyncGenerator<Response, void> {
    this.throwIfStopped(signal);
    const bytes = requestSerialize(request);
    const call = this.#client.makeServerStreamRequest(
      path,
      () => bytes,
      responseDeserialize,
      request,
      this.#metadata(id),
    );
    call.on("metadata", onHeader);
    // Cancelling the call emits an error event, which would crash the process if it had no
    // listener.
    call.on("error", () => {});
    const release = this.#whenStopped(signal, call.cancel.bind(call));
    try {
      for await (const response of call) {
        this.throwIfStopped(signal);
        yield response as Response;
      }
    } catch (error) {
      throw this.#failure(error, signal);
    } finally {
      release();
      call.cancel();
    }
  }

  /** Resolves after `ms`. It throws early if the call is aborted or the client is closed. */
  async pause(ms: number, signal?: AbortSignal): Promise<void> {
    this.throwIfStopped(signal);
    await new Promise<void>((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        release();
        resolve();
      };
      const timer = setTimeout(wake, ms);
      const release = this.#whenStopped(signal, wake);
    });
    this.throwIfStopped(signal);
  }

  throwIfStopped(signal?: AbortSignal): void {
    signal?.throwIfAborted();
    if (this.#closed) throw closedError();
  }

  close(): void {
    this.#closed = true;
    for (const cancel of this.#cancellers) cancel();
    this.#client.close();
  }

  #metadata(id: string): grpc.Metadata {
    const { owner, token } = this.#settings;
    const node = this.nodeFor(id);
    const metadata = new grpc.Metadata();
    metadata.set("ptyrpc-owner", owner);
    if (node) metadata.set("ptyrpc-node", node);
    if (token) metadata.set("authorization", `Bearer ${token}`);
    return metadata;
  }

  /** Arranges to call `cancel` on an abort or a close. The returned function undoes that. */
  #whenStopped(signal: AbortSignal | undefined, cancel: () => void): () => void {
    this.#cancellers.add(cancel);
    signal?.addEventListener("abort", cancel);
    return () => {
      this.#cancellers.delete(cancel);
      signal?.removeEventListener("abort", cancel);
    };
  }

  #failure(error: unknown, signal?: AbortSignal): unknown {
    this.throwIfStopped(signal);
    const isStatus = error instanceof Error && "details" in error;
    return isStatus ? fromServiceError(error as grpc.ServiceError, this.#settings.address) : error;
  }
}
