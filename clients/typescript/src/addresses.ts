import { createHash } from "node:crypto";
import { BlockList, isIPv6 } from "node:net";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";

const UNIX_PATH_BYTES = 107;
const LOOPBACK_NAME = /^((.+\.)?localhost|ip6-localhost|localhost\.localdomain)\.?$/i;

// A connection to an unspecified address, 0.0.0.0 or ::, also goes to this machine.
const THIS_MACHINE = new BlockList();
THIS_MACHINE.addSubnet("127.0.0.0", 8);
THIS_MACHINE.addAddress("0.0.0.0");
THIS_MACHINE.addRange("::", "::1", "ipv6");

/** Returns the address that `ptyrpc serve` listens on when it is given none. */
export function defaultAddress(): string {
  const base = xdg("XDG_RUNTIME_DIR") ?? xdg("XDG_STATE_HOME") ?? join(homedir(), ".local/state");
  const path = join(base, "ptyrpc/ptyrpc.sock");
  if (Buffer.byteLength(path) <= UNIX_PATH_BYTES) return `unix:${path}`;
  const name = createHash("sha256").update(path).digest("hex").slice(0, 16);
  return `unix:/tmp/ptyrpc-${process.getuid?.() ?? 0}/${name}.sock`;
}

/** Checks an address and converts it to a grpc-js target. */
export function grpcTarget(address: string): string {
  const path = /^unix:(?:\/\/)?(.+)$/.exec(address)?.[1];
  if (path) {
    const absolute = resolve(path.replace(/^~(?=\/)/, homedir));
    if (Buffer.byteLength(absolute) <= UNIX_PATH_BYTES) return `unix:${absolute}`;
    throw new RangeError(`the socket path ${absolute} is longer than ${UNIX_PATH_BYTES} bytes`);
  }
  const port = /^(?!https?:\/\/).+:(\d+)$/.exec(address)?.[1];
  if (port && Number(port) < 65_536) return address;
  throw new TypeError(
    `${JSON.stringify(address)} is not an address; use unix:PATH, or HOST:PORT as in 127.0.0.1:7777`,
  );
}

/** Returns whether a gRPC target is on this machine, where a proxy could not reach it. */
export function isLocal(target: string): boolean {
  if (target.startsWith("unix:")) return true;
  const host = target.replace(/^dns:(\/\/[^/]*\/)?|:\d+$|[[\]]/g, "");
  if (LOOPBACK_NAME.test(host)) return true;
  return THIS_MACHINE.check(host, isIPv6(host) ? "ipv6" : "ipv4");
}

function xdg(variable: string): string | undefined {
  // The XDG specification says to ignore a relative path.
  const path = process.env[variable];
  return path && isAbsolute(path) ? path : undefined;
}
