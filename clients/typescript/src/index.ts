export { status as Code } from "@grpc/grpc-js";

export { defaultAddress } from "./addresses.js";
export type { Admin, DrainOptions } from "./admin.js";
export { Client, type Killed, type Notice, type Spawned, type Waited } from "./client.js";
export type { CallOptions } from "./connection.js";
export { PtyrpcError } from "./errors.js";
export type { AnswerOptions, AskEvent, Permissions } from "./permissions.js";
export type {
  CloseOwnerOptions,
  KillOptions,
  ListOptions,
  NoticesOptions,
  ReadOptions,
  SpawnOptions,
  WaitFor,
  WaitOptions,
  WatchOptions,
  WriteOptions,
} from "./requests.js";
export type { ClientOptions, TlsOptions } from "./settings.js";
export type { WatchEvent } from "./watch.js";

export { Decision, type Approval, type Ask } from "./gen/ptyrpc/v1/permission_service.js";
export { Outcome, type HeldCall, type Line } from "./gen/ptyrpc/v1/pty_service.js";
export { Cause, Mode, Status, Stream } from "./gen/ptyrpc/v1/session.js";
export type { Exit, Session, Size } from "./gen/ptyrpc/v1/session.js";
export { Reason, type WaitResult } from "./gen/ptyrpc/v1/wait.js";
