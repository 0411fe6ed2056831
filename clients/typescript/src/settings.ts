import { existsSync, readFileSync } from "node:fs";
import { credentials, type ChannelCredentials } from "@grpc/grpc-js";
import { defaultAddress, grpcTarget } from "./addresses.js";
import { warnOfUnknown } from "./unknown-options.js";

const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

/** How to reach a server. Omitted options come from the environment. */
export interface ClientOptions {
  /** `unix:PATH` or `HOST:PORT`. Default: PTYRPC_ADDRESS, or else the local server's socket. */
  address?: string;
  /** The scope of this client's sessions. Default: PTYRPC_OWNER, or else `default`. */
  owner?: string;
  /** A bearer token. Default: PTYRPC_TOKEN. */
  token?: string;
  /** The owner's node behind a proxy. Default: PTYRPC_NODE, or else the first that answers. */
  node?: string;
  /**
   * Turns on TLS over TCP. `true` trusts the system's roots. By default TLS is on if PTYRPC_TLS is
   * true, or if a PTYRPC_TLS_* variable names a file.
   */
  tls?: boolean | TlsOptions;
  /** How long to keep trying an unavailable server: 30,000 by default, and 0 for one attempt. */
  retryMs?: number;
}

/** The TLS files. Each is the path of a PEM file, or a Buffer with its content. */
export interface TlsOptions {
  /** Roots to trust in place of the system's. Default: PTYRPC_TLS_CA. */
  ca?: string | Buffer;
  /** The client's certificate. Default: PTYRPC_TLS_CERT. */
  cert?: string | Buffer;
  /** Its private key. Default: PTYRPC_TLS_KEY. */
  key?: string | Buffer;
}

/** A client's options after defaults have been applied and the values checked. */
export interface Settings {
  address: string;
  target: string;
  credentials: ChannelCredentials;
  owner: string;
  token: string;
  node: string;
  retryMs: number;
}

export function resolveSettings(options: ClientOptions): Settings {
  warnOfUnknown("Client", options, ["address", "owner", "token", "node", "tls", "retryMs"]);
  const { env } = process;
  const address = options.address || env.PTYRPC_ADDRESS || defaultAddress();
  const target = grpcTarget(address);
  const retryMs = options.retryMs ?? 30_000;
  if (!(retryMs >= 0)) throw new RangeError(`retryMs must be 0 or more, not ${retryMs}`);
  return {
    address,
    target,
    // The server never uses TLS on a Unix socket.
    credentials: channelCredentials(target.startsWith("unix:") ? false : options.tls),
    owner: metadataValue("owner", (options.owner || env.PTYRPC_OWNER)?.trim() || "default"),
    token: metadataValue("token", (options.token ?? env.PTYRPC_TOKEN ?? "").trim()),
    node: metadataValue("node", options.node ?? env.PTYRPC_NODE ?? ""),
    retryMs,
  };
}

export function fitsMetadata(value: string): boolean {
  return /^[ -~]*$/.test(value);
}

function metadataValue(name: string, value: string): string {
  if (!fitsMetadata(value)) throw new TypeError(`${name} must be printable ASCII`);
  return value;
}

function channelCredentials(tls: ClientOptions["tls"]): ChannelCredentials {
  if (tls === false) return credentials.createInsecure();
  const given = typeof tls === "object" ? tls : {};
  const ca = pem("CA", given.ca ?? process.env.PTYRPC_TLS_CA);
  const cert = pem("certificate", given.cert ?? process.env.PTYRPC_TLS_CERT);
  const key = pem("key", given.key ?? process.env.PTYRPC_TLS_KEY);
  if (!cert !== !key) throw new TypeError("a TLS certificate and its key must be given together");
  if (!(tls || ca || cert || tlsSwitchedOn())) return credentials.createInsecure();
  return credentials.createSsl(ca ?? systemRoots(), key, cert);
}

/**
 * Returns the machine's CA bundle, if it has one. Node's default roots are built in, and lack any
 * CA that was added to the machine.
 */
function systemRoots(): Buffer | undefined {
  const { SSL_CERT_FILE, NODE_EXTRA_CA_CERTS } = process.env;
  const exists = (path: string | undefined): path is string => !!path && existsSync(path);
  const bundle = [SSL_CERT_FILE, ...SYSTEM_BUNDLES].find(exists);
  if (!bundle) return undefined;
  const files = [bundle, NODE_EXTRA_CA_CERTS].filter(exists);
  return Buffer.from(files.map((path) => readFileSync(path, "utf8")).join("\n"));
}

function tlsSwitchedOn(): boolean {
  const value = process.env.PTYRPC_TLS ?? "";
  if (/^(1|true|yes|on)$/i.test(value)) return true;
  if (/^(|0|false|no|off)$/i.test(value)) return false;
  // Reject an unknown value, because a wrong guess could send the token unencrypted.
  throw new TypeError(`PTYRPC_TLS must be 1 or 0, not ${JSON.stringify(value)}`);
}

function pem(what: string, source: string | Buffer | undefined): Buffer | undefined {
  if (!source) return undefined;
  if (typeof source === "string" && source.includes("-----BEGIN ")) {
    // If PEM text were treated as a path, the "cannot read" error would print the private key.
    throw new TypeError(`the TLS ${what} must be a path, or a Buffer of PEM data`);
  }
  let content: Buffer;
  try {
    content = typeof source === "string" ? readFileSync(source) : source;
  } catch (cause) {
    throw new Error(`cannot read the TLS ${what}: ${(cause as Error).message}`, { cause });
  }
  if (!content.includes("-----BEGIN ")) throw new TypeError(`the TLS ${what} holds no PEM data`);
  return content;
}
