// Makes calls through the TypeScript client for tests/clients/driving.py, which has the protocol.

import { createInterface } from "node:readline";
import { Client, Code, PtyrpcError } from "ptyrpc";
import * as admin from "ptyrpc/v1/admin_service";
import * as permission from "ptyrpc/v1/permission_service";
import * as pty from "ptyrpc/v1/pty_service";

const messages = { ...admin, ...permission, ...pty };
const { tlsCa: ca, tlsCert: cert, tlsKey: key, ...options } = JSON.parse(process.argv[2]);
const client = new Client({ ...(ca && { tls: { ca, cert, key } }), ...options });

const ms = (duration) => duration && duration.seconds * 1000 + duration.nanos / 1e6;

/** A request's fields as a user would write them. */
function asOptions({ timeout, idle, lease, wait, ...rest }) {
  const spans = { timeoutMs: ms(timeout), idleMs: ms(idle), leaseMs: ms(lease) };
  return { ...rest, ...spans, wait: wait && asOptions(wait) };
}

async function* mapped(events, toResponse) {
  for await (const event of events) yield toResponse(event);
}

const methods = {
  Spawn: (r) => client.spawn(r.command, r.args, r),
  Write: (r) => client.write(r.id, r),
  Read: (r) => client.read(r.id, r),
  Wait: async (r) => ({ result: await client.wait(r.id, { ...r, ...r.wait }) }),
  Watch: (r) =>
    r.notices
      ? mapped(client.notices(r), (exit) => ({ exit }))
      : mapped(client.watch(r.id, r), (event) => ({ [event.type]: event })),
  Acknowledge: (r) => client.acknowledge(r.ids, r),
  List: async (r) => ({ sessions: await client.list(r) }),
  Get: async (r) => ({ session: await client.get(r.id, r) }),
  Kill: (r) => client.kill(r.id, r),
  Resize: async (r) => ({ session: await client.resize(r.id, r.size, r) }),
  Signal: (r, request) => client.signal(r.id, request.signal, r),
  GetScreen: (r) => client.screen(r.id, r),
  CloseOwner: (r) => client.closeOwner(r),
  GetServerInfo: (r) => client.serverInfo(r),
  ListAsks: async (r) => ({ asks: await client.permissions.listAsks(r) }),
  WatchAsks: (r) =>
    mapped(client.permissions.watchAsks(r), ({ ask, id }) => ({ ask, endedId: id })),
  AnswerAsk: (r) => client.permissions.answerAsk(r.id, r.decision, r),
  ListApprovals: async (r) => ({ approvals: await client.permissions.listApprovals(r) }),
  RevokeApproval: (r) => client.permissions.revokeApproval(r.id, r),
  Drain: (r) => client.admin.drain(r),
};

async function run({ call, method, request: encoded }, state) {
  const reply = (fields) => console.log(JSON.stringify({ call, ...fields }));
  const type = messages[`${method}Response`];
  const send = (response) => {
    const bytes = type.encode(type.fromPartial(response ?? {})).finish();
    reply({ message: Buffer.from(bytes).toString("base64") });
  };
  const request = messages[`${method}Request`].decode(Buffer.from(encoded, "base64"));
  const { signal } = state.controller;
  try {
    const result = methods[method]({ ...asOptions(request), signal }, request);
    if (result instanceof Promise) return send(await result);
    for await (const response of result) {
      send(response);
      if ((await new Promise((resolve) => (state.resume = resolve))) === "break") break;
    }
    reply({ done: true });
  } catch (error) {
    if (error === signal.reason) return reply({ error: { code: Code.CANCELLED, aborted: true } });
    reply(failure(error));
  }
}

function failure(error) {
  if (!(error instanceof PtyrpcError)) throw error;
  const { code, reason, message, metadata } = error;
  return { error: { code, reason, message, metadata } };
}

/** Handles `{call, features}`, an order of its own because no gRPC method corresponds to it. */
async function requireFeatures({ call, features }) {
  const reply = await client.requireFeatures(...features).then(() => ({ message: "" }), failure);
  console.log(JSON.stringify({ call, ...reply }));
}

const calls = new Map();
for await (const line of createInterface({ input: process.stdin })) {
  const order = JSON.parse(line);
  if (order.method) {
    calls.set(order.call, { controller: new AbortController() });
    void run(order, calls.get(order.call));
  } else if (order.features) await requireFeatures(order);
  else if (order.action === "abort") calls.get(order.call).controller.abort();
  else calls.get(order.call).resume(order.action);
}
await client.close();
