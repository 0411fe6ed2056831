/** The replies' types, with the fields that the server always sets marked as present. */

import type * as pb from "./gen/ptyrpc/v1/pty_service.js";
import type { WaitResult } from "./gen/ptyrpc/v1/wait.js";

export type With<Message, Field extends keyof Message> = Omit<Message, Field> & {
  [Name in Field]: NonNullable<Message[Name]>;
};

export type Spawned = With<pb.SpawnResponse, "session">;
export type Waited = With<WaitResult, "session">;
export type Killed = With<pb.KillResponse, "session">;
export type Notice = With<pb.ExitEvent, "session">;
