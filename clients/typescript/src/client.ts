import { Admin } from "./admin.js";
import { Connection, nodeOf, type CallOptions } from "./connection.js";
import { PtyrpcError } from "./errors.js";
import { checkFeatures, featuresOf, type AddedFields } from "./features.js";
import * as pb from "./gen/ptyrpc/v1/pty_service.js";
import { Session, Size } from "./gen/ptyrpc/v1/session.js";
import type { WaitResult } from "./gen/ptyrpc/v1/wait.js";
import { NoticeTracker } from "./notices.js";
import { Permissions } from "./permissions.js";
import * as requests from "./requests.js";
import { Retries } from "./retries.js";
import { resolveSettings, type ClientOptions } from "./settings.js";
import { follow, type WatchEvent } from "./watch.js";

const service = pb.PtyServiceService;

/** A message with the fields that the server always sets marked as present. */
type With<Message, Field extends keyof Message> = Omit<Message, Field> & {
  [Name in Field]: NonNullable<Message[Name]>;
};

export type Spawned = With<pb.SpawnResponse, "session">;
export type Waited = With<WaitResult, "session">;
export type Killed = With<pb.KillResponse, "session">;
export type Notice = With<pb.ExitEvent, "session">;

/**
 * A client for one owner's sessions on a ptyrpc server. It connects at the first call.
 *
 * A call that returns an ended session also acknowledges that session's exit notice, so each exit
 * is reported once.
 */
export class Client {
  /** PermissionService, with the same connection and credentials. */
  readonly permissions: Permissions;
  /** AdminService, with the same connection and credentials. */
  readonly admin: Admin;
  readonly address: string;
  readonly owner: string;
  readonly #retryMs: number;
  readonly #connection: Connection;
  readonly #notices: NoticeTracker;

  constructor(options: ClientOptions = {}) {
    const settings = resolveSettings(options);
    this.address = settings.address;
    this.owner = settings.owner;
    this.#retryMs = settings.retryMs;
    this.#connection = new Connection(settings);
    this.#notices = new NoticeTracker(this.#connection, settings);
    this.permissions = new Permissions(this.#connection);
    this.admin = new Admin(this.#connection);
  }

  /** The node that calls go to. It is undefined until known, and "" if the node has no name. */
  get node(): string | undefined {
    return this.#connection.node;
  }

  /** Starts a command, with no shell involved. With `wait`, the reply has a `result`. */
  spawn(
    command: string,
    args: readonly string[],
    options: requests.SpawnOptions & { wait: requests.WaitFor },
  ): Promise<Spawned & { result: Waited }>;
  spawn(
    command: string,
    args?: readonly string[],
    options?: requests.SpawnOptions,
  ): Promise<Spawned>;
  async spawn(command: string, args: readonly string[] = [], options: requests.SpawnOptions = {}) {
    const request = requests.spawnRequest(command, args, options);
    await this.#requireFeaturesOf(request, options);
    await this.#pinNode(options);
    const response = (await this.#retries(options).call(service.spawn, request)) as Spawned;
    this.#connection.node ||= nodeOf(response.session.id);
    // Only a wait's result counts as delivering the exit. A quick command may have ended already,
    // but a caller that did not wait still expects its exit notice.
    await this.#acknowledgeExits(response.result?.session);
    return response;
  }

  /**
   * Sends input to a session's terminal. No newline is added. `input` is a string, bytes, or
   * options with one of `text`, `rawBytes` and `escaped`, and any `keys` to press after it.
   */
  write(
    id: string,
    input: requests.WriteOptions & { wait: requests.WaitFor },
  ): Promise<pb.WriteResponse & { result: Waited }>;
  write(id: string, input: string | Uint8Array | requests.WriteOptions): Promise<pb.WriteResponse>;
  async write(id: string, input: string | Uint8Array | requests.WriteOptions) {
    const options = requests.writeOptions(input);
    const request = requests.writeRequest(id, options);
    await this.#requireFeaturesOf(request, options, id);
    const response = await this.#retries(options).call(service.write, request, id);
    await this.#acknowledgeExits(response.result?.session);
    return response;
  }

  /** Returns a page of output as lines of clean text, or searches it with `pattern`. */
  async read(id: string, options: requests.ReadOptions = {}) {
    requests.requireSearch(options);
    const request = pb.ReadRequest.fromPartial({ ...options, id });
    await this.#requireFeaturesOf(request, options, id);
    const response = await this.#retries(options).call(service.read, request, id);
    await this.#acknowledgeExits(response.session);
    return response as With<pb.ReadResponse, "session">;
  }

  /**
   * Waits for a matching line, a prompt, silence or the session's end. A timeout is reported in the
   * result, and is not an error.
   */
  async wait(id: string, options: requests.WaitOptions = {}): Promise<Waited> {
    const request = { id, position: options.position ?? 0, wait: requests.waitCondition(options) };
    await this.#requireFeaturesOf(request, options, id);
    const { result } = await this.#retries(options).call(service.wait, request, id);
    await this.#acknowledgeExits(result?.session);
    return result as Waited;
  }

  /**
   * Yields a session's output events, and finally its exit. Nothing is repeated, even if the server
   * restarts. The call starts when the iteration does, so `fromNow` counts from that moment.
   */
  async *watch(id: string, options: requests.WatchOptions = {}): AsyncGenerator<WatchEvent, void> {
    requests.requireSearch(options);
    const request = pb.WatchRequest.fromPartial({ ...options, id });
    for await (const event of this.#follow(request, options)) {
      if (event.type === "exit") yield* this.#yieldThenAcknowledge(event);
      else yield event;
    }
  }

  /**
   * Yields the exit notices of sessions that have `notifyOnExit`: first those not yet delivered,
   * then new ones. It continues until the caller leaves the loop or aborts the call.
   */
  async *notices(options: requests.NoticesOptions = {}): AsyncGenerator<Notice, void> {
    const lease = requests.optionalDuration("leaseMs", options.leaseMs);
    const request = pb.WatchRequest.create({ notices: true, lease });
    await this.#requireFeaturesOf(request, options);
    await this.#pinNode(options);
    for await (const event of this.#follow(request, options)) {
      if (event.type !== "exit" || !event.session) continue;
      if (this.#notices.wasDelivered(event.session.id)) await this.#notices.flushAcknowledgements();
      else yield* this.#yieldThenAcknowledge(pb.ExitEvent.create(event) as Notice);
    }
  }

  /** Discards these sessions' exit notices without delivering them. */
  async acknowledge(ids: readonly string[], options: CallOptions = {}): Promise<void> {
    requests.requireStrings("ids", ids);
    await this.#notices.acknowledge(ids, options.signal);
  }

  /** Returns the owner's sessions from every page, oldest first. */
  async list(options: requests.ListOptions = {}): Promise<Session[]> {
    await this.#pinNode(options);
    const request = pb.ListRequest.fromPartial(options);
    const sessions = [];
    do {
      const page = await this.#retries(options).call(service.list, request);
      sessions.push(...page.sessions);
      request.pageToken = page.nextPageToken;
    } while (request.pageToken);
    await this.#acknowledgeExits(...sessions);
    return sessions;
  }

  /** Returns a session's current state. */
  async get(id: string, options: CallOptions = {}): Promise<Session> {
    const { session } = await this.#retries(options).call(service.get, { id }, id);
    await this.#acknowledgeExits(session);
    return session as Session;
  }

  /**
   * Ends the command and its descendants. If the reply to a call with `cleanup` is lost, the retry
   * may find that the session is already removed. The outcome is then ALREADY_ENDED, and `session`
   * has only its id.
   */
  async kill(id: string, options: requests.KillOptions = {}): Promise<Killed> {
    const request = pb.KillRequest.fromPartial({ ...options, id });
    // Check that the session exists first. Otherwise a retry could mistake an id that never existed
    // for one that an earlier attempt removed.
    if (request.cleanup) await this.#awaitServer(id, options);
    const attempts = { repeated: false };
    try {
      const retries = this.#retries(options);
      const response = await retries.call(service.kill, request, id, () => {
        attempts.repeated = true;
      });
      await this.#acknowledgeExits(response.session);
      return response as Killed;
    } catch (error) {
      const gone = error instanceof PtyrpcError && error.reason === "SESSION_NOT_FOUND";
      if (gone && request.cleanup && attempts.repeated) {
        return { outcome: pb.Outcome.ALREADY_ENDED, session: Session.create({ id }) };
      }
      throw error;
    }
  }

  /** Changes the terminal's size. The program gets SIGWINCH. */
  async resize(id: string, size: Size, options: CallOptions = {}): Promise<Session> {
    const request = { id, size: Size.fromPartial(size) };
    const { session } = await this.#retries(options).call(service.resize, request, id);
    await this.#acknowledgeExits(session);
    return session as Session;
  }

  /** Sends a signal, such as `INT`, to the foreground process group. It is never sent twice. */
  async signal(id: string, name: string, options: CallOptions = {}): Promise<void> {
    await this.#awaitServer(id, options);
    await this.#connection.unary(service.signal, { id, signal: name }, id, options.signal);
  }

  /** Returns what the terminal shows now, or what it showed when the session ended. */
  async screen(id: string, options: CallOptions = {}) {
    const response = await this.#retries(options).call(service.getScreen, { id }, id);
    return response as With<pb.GetScreenResponse, "cursor" | "size">;
  }

  /**
   * Ends and removes the owner's sessions, notices and asks, and refuses its later spawns. With
   * `keepOutput`, the sessions end but stay readable until the server's `retention` has passed.
   */
  async closeOwner(options: requests.CloseOwnerOptions = {}): Promise<void> {
    const request = pb.CloseOwnerRequest.fromPartial(options);
    await this.#requireFeaturesOf(request, options);
    await this.#pinNode(options);
    await this.#retries(options).call(service.closeOwner, request);
  }

  /** Describes the owner's node, its limits and the caller. */
  async serverInfo(options: CallOptions = {}) {
    const info = await this.#retries(options).call(service.getServerInfo, {});
    this.#connection.node ||= info.node;
    return info as With<pb.GetServerInfoResponse, "limits" | "usage">;
  }

  /**
   * Checks that the server has every named feature. If one is missing, it throws a `PtyrpcError`
   * with the reason `SERVER_TOO_OLD`. Each call asks the server again, because a server can be
   * replaced while a client is connected.
   */
  async requireFeatures(...names: string[]): Promise<void> {
    if (names.some((name) => typeof name !== "string")) {
      throw new TypeError('names must be separate strings, as in requireFeatures("a", "b")');
    }
    checkFeatures(await this.serverInfo(), names);
  }

  /** Sends any outstanding acknowledgements, then cancels open calls. Sessions keep running. */
  async close(): Promise<void> {
    await this.#notices.flushAcknowledgements();
    this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #retries({ signal }: CallOptions): Retries {
    return new Retries(this.#connection, this.#retryMs, signal);
  }

  #follow(request: pb.WatchRequest, options: CallOptions) {
    return follow(this.#connection, request, this.#retries(options), options.signal);
  }

  /**
   * Learns the owner's node if it is unknown. A proxy may hash the owner to a different node
   * between two calls, and a retried Spawn must reach the same node as its first attempt.
   */
  async #pinNode(options: CallOptions): Promise<void> {
    if (this.node === undefined) await this.serverInfo(options);
  }

  /**
   * Checks the features that a request uses, on the node of `id` or else on the owner's. If it uses
   * none, the server is not asked.
   */
  async #requireFeaturesOf(request: AddedFields, options: CallOptions, id = ""): Promise<void> {
    const names = featuresOf(request);
    if (names.length === 0) return;
    const info = id
      ? await this.#retries(options).call(service.getServerInfo, {}, id)
      : await this.serverInfo(options);
    checkFeatures(info, names);
  }

  /** Retries a Get until the server answers. It goes before a call that is not safe to repeat. */
  async #awaitServer(id: string, options: CallOptions): Promise<void> {
    await this.#retries(options).call(service.get, { id }, id);
  }

  /** Acknowledges the exit notices of any ended sessions that are about to be returned. */
  async #acknowledgeExits(...sessions: (Session | undefined)[]): Promise<void> {
    if (this.#notices.markDelivered(sessions)) await this.#notices.flushAcknowledgements();
  }

  /**
   * Yields an exit, and acknowledges its notice only after the caller's loop body has run. If the
   * process dies in that body, the server still has the notice to deliver again.
   */
  async *#yieldThenAcknowledge<End extends pb.ExitEvent>(end: End): AsyncGenerator<End, void> {
    const hasNotice = this.#notices.markDelivered([end.session]);
    try {
      yield end;
    } finally {
      if (hasNotice) await this.#notices.flushAcknowledgements();
    }
  }
}
