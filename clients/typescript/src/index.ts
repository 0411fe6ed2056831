export { status as Code } from "@grpc/grpc-js";

export { defaultAddress } from "./addresses.js";
export type { Admin, DrainOptions } from "./admin.js";
export { Client } from "./client.js";
export type { Completed, RunToEndOptions } from "./completion.js";
export type { CallOptions } from "./connection.js";
export type { Control } from "./control.js";
export { PtyrpcError } from "./errors.js";
export type { FeedOptions } from "./feeding.js";
export type { AnswerOptions, AskEvent, Permissions } from "./permissions.js";
export type { Killed, Notice, Spawned, Waited } from "./replies.js";
export type {
  CloseOwnerOptions,
  KillOptions,
  ListOptions,
  NoticesOptions,
  ReadOptions,
  ResizeOptions,
  RunOptions,
  SpawnOptions,
  WaitAnyOptions,
  WaitFor,
  WaitOptions,
  WaitTarget,
  WatchOptions,
  WriteOptions,
} from "./requests.js";
export type { ClientOptions, TlsOptions } from "./settings.js";
export type { WatchEvent } from "./watch.js";

export { Decision, type Approval, type Ask } from "./gen/ptyrpc/v1/permission_service.js";
export { Outcome, type HeldCall, type Line } from "./gen/ptyrpc/v1/pty_service.js";
export { Cause, Mode, Status, Stream } from "./gen/ptyrpc/v1/session.js";
export type { Exit, RefusedConnection, Session, Size } from "./gen/ptyrpc/v1/session.js";
export { Reason, type Port, type ShellCommand, type WaitResult } from "./gen/ptyrpc/v1/wait.js";
