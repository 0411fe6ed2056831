import { Admin } from "./admin.js";
import { Calls } from "./calls.js";
import { TemporarySessions, type Completed, type RunToEndOptions } from "./completion.js";
import { Connection, type CallOptions } from "./connection.js";
import { takeControl, type Control } from "./control.js";
import { checkFeatures } from "./features.js";
import { feed, inputBytes, type FeedOptions } from "./feeding.js";
import * as pb from "./gen/ptyrpc/v1/pty_service.js";
import { Size, type Session } from "./gen/ptyrpc/v1/session.js";
import type { ShellCommand } from "./gen/ptyrpc/v1/wait.js";
import { NoticeTracker } from "./notices.js";
import { everyPage } from "./pages.js";
import { Permissions } from "./permissions.js";
import type { Killed, Notice, Spawned, Waited, With } from "./replies.js";
import * as requests from "./requests.js";
import { resolveSettings, type ClientOptions } from "./settings.js";
import { warnOfUnknown } from "./unknown-options.js";
import type { WatchEvent } from "./watch.js";

const service = pb.PtyServiceService;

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
  readonly #connection: Connection;
  readonly #calls: Calls;
  readonly #notices: NoticeTracker;
  readonly #temporary: TemporarySessions;

  constructor(options: ClientOptions = {}) {
    const settings = resolveSettings(options);
    this.address = settings.address;
    this.owner = settings.owner;
    this.#connection = new Connection(settings);
    this.#calls = new Calls(this.#connection, settings.retryMs);
    this.#temporary = new TemporarySessions(this.#calls);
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
    warnOfUnknown("spawn", options);
    const request = requests.spawnRequest(command, args, options);
    const response = await this.#calls.spawn(request, options);
    // Only a wait's result counts as delivering the exit. A quick command may have ended already,
    // but a caller that did not wait still expects its exit notice.
    await this.#notices.acknowledgeExits(response.result?.session);
    return response;
  }

  /**
   * Runs a command to its end, however long it takes, and returns its output and exit code. A
   * command that fails is a result, and not an error. If this call is aborted or fails, the command
   * is killed.
   */
  async runToEnd(
    command: string,
    args: readonly string[] = [],
    options: RunToEndOptions = {},
  ): Promise<Completed> {
    warnOfUnknown("runToEnd", options);
    return this.#temporary.run(command, args, options);
  }

  /**
   * Sends at most 64 KiB to a session's terminal or `stdin` pipe. No newline is added. `input` is a
   * string, bytes, or options with one of `text`, `rawBytes` and `escaped`, and any `keys` to press
   * after it.
   */
  write(
    id: string,
    input: requests.WriteOptions & { wait: requests.WaitFor },
  ): Promise<pb.WriteResponse & { result: Waited }>;
  write(id: string, input: string | Uint8Array | requests.WriteOptions): Promise<pb.WriteResponse>;
  async write(id: string, input: string | Uint8Array | requests.WriteOptions) {
    const options = requests.writeOptions(input);
    warnOfUnknown("write", options);
    const request = requests.writeRequest(id, options);
    const response = await this.#calls.retries(options).call(service.write, request, id);
    await this.#notices.acknowledgeExits(response.result?.session);
    return response;
  }

  /**
   * Sends input of any size, at the pace at which the command reads it. Returns false if the
   * command ended, or its stdin was closed, before all the input was accepted.
   */
  async feed(id: string, input: string | Uint8Array, options: FeedOptions = {}): Promise<boolean> {
    warnOfUnknown("feed", options);
    return feed(this.#calls, id, inputBytes(input), options);
  }

  /** Returns a page of output as lines of clean text, or searches it with `pattern`. */
  async read(id: string, options: requests.ReadOptions = {}) {
    warnOfUnknown("read", options);
    requests.requireSearch(options);
    const request = pb.ReadRequest.fromPartial({ ...options, id });
    const response = await this.#calls.retries(options).call(service.read, request, id);
    await this.#notices.acknowledgeExits(response.session);
    return response as With<pb.ReadResponse, "session">;
  }

  /**
   * Waits for a matching line, a prompt, silence or the session's end. A timeout is reported in the
   * result, and is not an error.
   */
  async wait(id: string, options: requests.WaitOptions = {}): Promise<Waited> {
    warnOfUnknown("wait", options);
    const request = { id, position: options.position ?? 0, wait: requests.waitCondition(options) };
    const { result } = await this.#calls.retries(options).call(service.wait, request, id);
    await this.#notices.acknowledgeExits(result?.session);
    return result as Waited;
  }

  /** Waits as `wait` does on up to 64 sessions of one node. The result's `session` says which. */
  async waitAny(
    targets: readonly requests.WaitTarget[],
    options: requests.WaitAnyOptions = {},
  ): Promise<Waited> {
    warnOfUnknown("waitAny", options);
    const request = requests.waitAnyRequest(targets, options);
    const routingId = request.targets.at(0)?.id;
    const { result } = await this.#calls.retries(options).call(service.waitAny, request, routingId);
    await this.#notices.acknowledgeExits(result?.session);
    return result as Waited;
  }

  /**
   * Runs a script in a session that was spawned with `shell`, and waits for the script to end. The
   * result's `text` is the output, and its `command` has the exit code and the directory. If `wait`
   * ends first, as it does after 30 s by default, the script runs on: wait for `commandDone`.
   */
  async run(id: string, script: string, options: requests.RunOptions = {}): Promise<Waited> {
    warnOfUnknown("run", options);
    const request = requests.runRequest(id, script, options);
    const { result } = await this.#calls.retries(options).call(service.run, request, id);
    await this.#notices.acknowledgeExits(result?.session);
    return result as Waited;
  }

  /** Returns a shell session's last 1,000 commands, oldest first. */
  async listCommands(id: string, options: CallOptions = {}): Promise<ShellCommand[]> {
    warnOfUnknown("listCommands", options);
    const pages = await everyPage((page) =>
      this.#calls.retries(options).call(service.listCommands, { id, ...page }, id),
    );
    return pages.flatMap((page) => page.commands);
  }

  /**
   * Yields a session's output events, and finally its exit. Nothing is repeated, even if the server
   * restarts. The call starts when the iteration does, so `fromNow` counts from that moment.
   * With `timed`, each output event has its `time` and `size`, and `resize` events come in order.
   */
  async *watch(id: string, options: requests.WatchOptions = {}): AsyncGenerator<WatchEvent, void> {
    warnOfUnknown("watch", options);
    requests.requireSearch(options);
    const request = pb.WatchRequest.fromPartial({ ...options, id });
    for await (const event of this.#calls.follow(request, options)) {
      if (event.type === "exit") yield* this.#notices.yieldThenAcknowledge(event);
      else yield event;
    }
  }

  /**
   * Yields the exit notices of sessions that have `notifyOnExit`: first those not yet delivered,
   * then new ones. It continues until the caller leaves the loop or aborts the call.
   */
  async *notices(options: requests.NoticesOptions = {}): AsyncGenerator<Notice, void> {
    warnOfUnknown("notices", options);
    const lease = requests.optionalDuration("leaseMs", options.leaseMs);
    const request = pb.WatchRequest.create({ notices: true, lease });
    await this.#calls.pinNode(options, request);
    for await (const event of this.#calls.follow(request, options)) {
      if (event.type !== "exit" || !event.session) continue;
      if (this.#notices.wasDelivered(event.session.id)) await this.#notices.flushAcknowledgements();
      else yield* this.#notices.yieldThenAcknowledge(pb.ExitEvent.create(event) as Notice);
    }
  }

  /** Discards these sessions' exit notices without delivering them. */
  async acknowledge(ids: readonly string[], options: CallOptions = {}): Promise<void> {
    warnOfUnknown("acknowledge", options);
    requests.requireStrings("ids", ids);
    await this.#notices.acknowledge(ids, options.signal);
  }

  /** Returns the owner's sessions from every page, oldest first. */
  async list(options: requests.ListOptions = {}): Promise<Session[]> {
    warnOfUnknown("list", options);
    await this.#calls.pinNode(options);
    const request = pb.ListRequest.fromPartial(options);
    const sessions = [];
    do {
      const page = await this.#calls.retries(options).call(service.list, request);
      sessions.push(...page.sessions);
      request.pageToken = page.nextPageToken;
    } while (request.pageToken);
    await this.#notices.acknowledgeExits(...sessions);
    return sessions;
  }

  /** Returns a session's current state. */
  async get(id: string, options: CallOptions = {}): Promise<Session> {
    warnOfUnknown("get", options);
    const { session } = await this.#calls.retries(options).call(service.get, { id }, id);
    await this.#notices.acknowledgeExits(session);
    return session as Session;
  }

  /**
   * Ends the command and its descendants. If the reply to a call with `cleanup` is lost, the retry
   * may find that the session is already removed. The outcome is then ALREADY_ENDED, and `session`
   * has only its id.
   */
  async kill(id: string, options: requests.KillOptions = {}): Promise<Killed> {
    warnOfUnknown("kill", options);
    const request = pb.KillRequest.fromPartial({ ...options, id });
    const response = await this.#calls.kill(request, options);
    await this.#notices.acknowledgeExits(response.session);
    return response;
  }

  /** Changes the terminal's size. The program gets SIGWINCH. */
  async resize(id: string, size: Size, options: requests.ResizeOptions = {}): Promise<Session> {
    warnOfUnknown("resize", { ...options, size }, ["signal", "size", "controlToken"]);
    const request = { id, size: Size.fromPartial(size), controlToken: options.controlToken ?? "" };
    const { session } = await this.#calls.retries(options).call(service.resize, request, id);
    await this.#notices.acknowledgeExits(session);
    return session as Session;
  }

  /**
   * Reserves a session's input until `release` is called or `signal` aborts. Meanwhile `write`,
   * `run` and `resize` need `controlToken: control.token`, and throw SESSION_CONTROLLED without it.
   * Control that is lost is never taken again automatically.
   */
  async takeControl(id: string, options: CallOptions = {}): Promise<Control> {
    warnOfUnknown("takeControl", options);
    return takeControl(this.#calls, id, options);
  }

  /** Sends a signal, such as `INT`, to the foreground process group. It is never sent twice. */
  async signal(id: string, name: string, options: CallOptions = {}): Promise<void> {
    warnOfUnknown("signal", options);
    await this.#calls.awaitServer(id, options);
    await this.#connection.unary(service.signal, { id, signal: name }, id, options.signal);
  }

  /** Returns what the terminal shows now, or what it showed when the session ended. */
  async screen(id: string, options: CallOptions = {}) {
    warnOfUnknown("screen", options);
    const response = await this.#calls.retries(options).call(service.getScreen, { id }, id);
    return response as With<pb.GetScreenResponse, "cursor" | "size">;
  }

  /**
   * Ends and removes the owner's sessions, notices and asks, and refuses its later spawns. With
   * `keepOutput`, the sessions end but stay readable until the server's `retention` has passed.
   */
  async closeOwner(options: requests.CloseOwnerOptions = {}): Promise<void> {
    warnOfUnknown("closeOwner", options);
    const request = pb.CloseOwnerRequest.fromPartial(options);
    await this.#calls.pinNode(options, request);
    await this.#calls.retries(options).call(service.closeOwner, request);
  }

  /** Describes the owner's node, its limits and the caller. */
  async serverInfo(options: CallOptions = {}) {
    warnOfUnknown("serverInfo", options);
    const info = await this.#calls.serverInfo(options);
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

  /**
   * Sends any outstanding acknowledgements, then cancels open calls. Sessions keep running, apart
   * from those of `runToEnd`.
   */
  async close(): Promise<void> {
    await this.#temporary.close();
    await this.#notices.flushAcknowledgements();
    this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
