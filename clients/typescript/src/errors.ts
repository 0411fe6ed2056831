import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { status, type ServiceError } from "@grpc/grpc-js";

/** The error that a failed call throws. */
export class PtyrpcError extends Error {
  override readonly name = "PtyrpcError";

  constructor(
    message: string,
    /** The gRPC status code; compare it with `Code.NOT_FOUND` and the like. */
    readonly code: status,
    /** Why ptyrpc refused the call, such as `SESSION_NOT_FOUND`. Empty for other failures. */
    readonly reason = "",
    /** Details for programs, such as `field` with INVALID_FIELD and `node` with WRONG_NODE. */
    readonly metadata: Readonly<Record<string, string>> = {},
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function fromServiceError(cause: ServiceError, address: string): PtyrpcError {
  const { reason, metadata } = errorInfo(cause) ?? {};
  const unreachable = !reason && cause.code === status.UNAVAILABLE;
  const message = unreachable ? `cannot reach ${address}: ${cause.details}` : cause.details;
  return new PtyrpcError(message, cause.code, reason, metadata, { cause });
}

export function closedError(): PtyrpcError {
  return new PtyrpcError("the client is closed", status.CANCELLED);
}

/** Returns the error for a bad argument, in the same form as the server's INVALID_FIELD. */
export function invalidField(field: string, problem: string): PtyrpcError {
  return new PtyrpcError(`${field} ${problem}`, status.INVALID_ARGUMENT, "INVALID_FIELD", {
    field,
  });
}

export function hasReason(error: unknown, ...reasons: string[]): boolean {
  return error instanceof PtyrpcError && reasons.includes(error.reason);
}

/** Returns whether the server was unavailable, or the connection broke during the call. */
export function isTransient(error: unknown): error is PtyrpcError {
  if (!(error instanceof PtyrpcError)) return false;
  if (error.code === status.UNAVAILABLE) return true;
  // A proxy that loses its server resets the stream, which gRPC reports under these codes.
  const reset = error.code === status.INTERNAL && error.message.includes("RST_STREAM");
  return !error.reason && (reset || error.code === status.CANCELLED);
}

// Decodes ptyrpc's ErrorInfo from a failed call's trailers. grpc-js does not decode
// google.rpc.Status, and the usual package for that would add a second protobuf runtime.
function errorInfo(error: ServiceError): Pick<PtyrpcError, "reason" | "metadata"> | undefined {
  const [trailer] = error.metadata.get("grpc-status-details-bin");
  if (!Buffer.isBuffer(trailer)) return undefined;
  try {
    for (const any of fields(trailer, 3)) {
      if (!text(any, 1).endsWith("/google.rpc.ErrorInfo")) continue;
      const info = Buffer.concat(fields(any, 2));
      if (text(info, 2) !== "ptyrpc") continue;
      const entries = fields(info, 3).map((entry) => [text(entry, 1), text(entry, 2)] as const);
      return { reason: text(info, 1), metadata: Object.fromEntries(entries) };
    }
  } catch {
    // Malformed details must not hide the code and the message.
  }
  return undefined;
}

/** Returns every value of the length-delimited field numbered `wanted` in an encoded message. */
function fields(message: Uint8Array, wanted: number): Uint8Array[] {
  const reader = new BinaryReader(message);
  const values = [];
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    if (number === wanted && type === WireType.LengthDelimited) values.push(reader.bytes());
    else reader.skip(type, number);
  }
  return values;
}

function text(message: Uint8Array, number: number): string {
  return new TextDecoder().decode(fields(message, number).at(-1));
}
