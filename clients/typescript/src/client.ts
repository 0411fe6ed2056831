import { Admin } from "./admin.js";
import { Connection, nodeOf, type CallOptions } from "./connection.js";
import { PtyrpcError } from "./errors.js";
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
 * One owner's sessions on a ptyrpc server. It connects at the first call.
 *
 * A call that hands over an ended session also acknowledges its notice, so each end is told once.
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

  /** The node that this client stays on: "" if it has no name, undefined until it is known. */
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
    await this.#pinNode(options);
    const response = (await this.#retries(options).call(service.spawn, request)) as Spawned;
    this.#connection.node ||= nodeOf(response.session.id);
    // Without `wait` the caller expects no end here, however quick the command, so its notice stays.
    await this.#acknowledgeExits(response.result?.session);
    return response;
  }

  /** Types text or bytes, or `text`, `rawBytes` or `escaped` and then `keys`. No newline is added. */
  write(
    id: string,
    input: requests.WriteOptions & { wait: requests.WaitFor },
  ): Promise<pb.WriteResponse & { result: Waited }>;
  write(id: string, input: string | Uint8Array | requests.WriteOptions): Promise<pb.WriteResponse>;
  async write(id: string, input: string | Uint8Array | requests.WriteOptions) {
    const options = requests.writeOptions(input);
    const request = requests.writeRequest(id, options);
    const response = await this.#retries(options).call(service.write, request, id);
    await this.#acknowledgeExits(response.result?.session);
    return response;
  }

  /** Returns a page of output as lines of clean text, or searches it with `pattern`. */
  async read(id: string, options: requests.ReadOptions = {}) {
    requests.requireSearch(options);
    const request = pb.ReadRequest.fromPartial({ ...options, id });
    const response = await this.#retries(options).call(service.read, request, id);
    await this.#acknowledgeExits(response.session);
    return response as With<pb.ReadResponse, "session">;
  }

  /** Waits for a line, a prompt, silence or the end. Running out of time is a result, too. */
  async wait(id: string, options: requests.WaitOptions = {}): Promise<Waited> {
    const request = { id, position: options.position ?? 0, wait: requests.waitCondition(options) };
    const { result } = await this.#retries(options).call(service.wait, request, id);
    await this.#acknowledgeExits(result?.session);
    return result as Waited;
  }

  /**
   * Yields a session's output, and last its end; nothing twice, across server restarts too.
   * The call begins with the iteration, which is the "now" of `fromNow`.
   */
  async *watch(id: string, options: requests.WatchOptions = {}): AsyncGenerator<WatchEvent, void> {
    requests.requireSearch(options);
    const request = pb.WatchRequest.fromPartial({ ...options, id });
    for await (const event of this.#follow(request, options)) {
      if (event.type === "exit") yield* this.#yieldThenAcknowledge(event);
      else yield event;
    }
  }

  /** Yields the ends of `notifyOnExit` sessions not yet told, then new ones, until abandoned. */
  async *notices(options: CallOptions = {}): AsyncGenerator<Notice, void> {
    await this.#pinNode(options);
    for await (const event of this.#follow(pb.WatchRequest.create({ notices: true }), options)) {
      if (event.type !== "exit" || !event.session) continue;
      if (this.#notices.wasDelivered(event.session.id)) await this.#notices.flushAcknowledgements();
      else yield* this.#yieldThenAcknowledge(pb.ExitEvent.create(event) as Notice);
    }
  }

  /** Discards these sessions' notices unseen. */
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

  async get(id: string, options: CallOptions = {}): Promise<Session> {
    const { session } = await this.#retries(options).call(service.get, { id }, id);
    await this.#acknowledgeExits(session);
    return session as Session;
  }

  /**
   * Ends the command and its descendants. If a reply to `cleanup` is lost, the retry may find the
   * session gone: the outcome is then ALREADY_ENDED, and `session` has only its id.
   */
  async kill(id: string, options: requests.KillOptions = {}): Promise<Killed> {
    const request = pb.KillRequest.fromPartial({ ...options, id });
    // So that an id that never existed is not taken for one that an earlier attempt removed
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

  /** Returns what the terminal shows now, or showed at the end. */
  async screen(id: string, options: CallOptions = {}) {
    const response = await this.#retries(options).call(service.getScreen, { id }, id);
    return response as With<pb.GetScreenResponse, "cursor" | "size">;
  }

  /** Ends and removes the owner's sessions, notices and asks, and refuses its later spawns. */
  async closeOwner(options: CallOptions = {}): Promise<void> {
    await this.#pinNode(options);
    await this.#retries(options).call(service.closeOwner, {});
  }

  /** Describes the owner's node, its limits and the caller. */
  async serverInfo(options: CallOptions = {}) {
    const info = await this.#retries(options).call(service.getServerInfo, {});
    this.#connection.node ||= info.node;
    return info as With<pb.GetServerInfoResponse, "limits" | "usage">;
  }

  /** Sends acknowledgements still owed, then cancels open calls. Sessions run on. */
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

  /** A proxy's hash can move between two calls, and a retried Spawn must not move with it. */
  async #pinNode(options: CallOptions): Promise<void> {
    if (this.node === undefined) await this.serverInfo(options);
  }

  /** Waits out any outage with a harmless call, ahead of one that is not. */
  async #awaitServer(id: string, options: CallOptions): Promise<void> {
    await this.#retries(options).call(service.get, { id }, id);
  }

  async #acknowledgeExits(...sessions: (Session | undefined)[]): Promise<void> {
    if (this.#notices.markDelivered(sessions)) await this.#notices.flushAcknowledgements();
  }

  /** Acknowledges after the loop's body, so that a process that dies in it is told again. */
  async *#yieldThenAcknowledge<End extends pb.ExitEvent>(end: End): AsyncGenerator<End, void> {
    const hasNotice = this.#notices.markDelivered([end.session]);
    try {
      yield end;
    } finally {
      if (hasNotice) await this.#notices.flushAcknowledgements();
    }
  }
}
