// Makes calls through the TypeScript client for tests/clients/driving.py, which has the protocol.

import { createInterface } from "node:readline";
import { Client, Code, PtyrpcError } from "ptyrpc";
import * as admin from "ptyrpc/v1/admin_service";
import * as permission from "ptyrpc/v1/permission_service";
import * as pty from "ptyrpc/v1/pty_service";
import { Session } from "ptyrpc/v1/session";

const messages = { ...admin, ...permission, ...pty };
const { tlsCa: ca, tlsCert: cert, tlsKey: key, ...options } = JSON.parse(process.argv[2]);
const client = new Client({ ...(ca && { tls: { ca, cert, key } }), ...options });

const ms = (duration) => duration && duration.seconds * 1000 + duration.nanos / 1e6;

const isSet = ([, value]) => value && value.length !== 0;

/** A request's fields as a user would write them: only those that are set. */
function asOptions({ timeout, idle, lease, wait, ...rest }) {
  const spans = { timeoutMs: ms(timeout), idleMs: ms(idle), leaseMs: ms(lease) };
  const options = { ...rest, ...spans, wait: wait && asOptions(wait) };
  return Object.fromEntries(Object.entries(options).filter(isSet));
}

// No test uses an unknown option, so a warning means that the client has failed to know one.
process.on("warning", (warning) => {
  if (warning.code === "PTYRPC_UNKNOWN_OPTION") throw warning;
});

async function* mapped(events, toResponse) {
  for await (const event of events) yield toResponse(event);
}

async function runToEnd({ command, args, ...r }, _, { input, maxOutputBytes }) {
  const options = { ...r, input: input && Buffer.from(input, "base64"), maxOutputBytes };
  const done = await client.runToEnd(command, args, options);
  const session = Buffer.from(Session.encode(done.session).finish()).toString("base64");
  const output = [done.stdout.toString("base64"), done.stderr.toString("base64")];
  return [done.exitCode, ...output, done.droppedBytes, done.timedOut, session];
}

async function* takeControl({ id, ...r }) {
  const control = await client.takeControl(id, r);
  try {
    yield { controlToken: control.token, session: control.session };
    await control.ended();
  } finally {
    await control.release();
    await control.ended();
  }
}

const methods = {
  Spawn: ({ command = "", args, ...r }) => client.spawn(command, args, r),
  RunToEnd: runToEnd,
  Write: ({ id, ...r }) => client.write(id, r),
  Feed: ({ id, rawBytes = "", ...r }) => client.feed(id, rawBytes, r),
  Read: ({ id, ...r }) => client.read(id, r),
  Wait: async ({ id, wait, ...r }) => ({ result: await client.wait(id, { ...r, ...wait }) }),
  WaitAny: async ({ targets = [], wait, ...r }) => {
    const shortest = targets.map((target) => (target.position ? target : target.id));
    return { result: await client.waitAny(shortest, { ...r, ...wait }) };
  },
  Run: async ({ id, script, ...r }) => ({ result: await client.run(id, script, r) }),
  ListCommands: async ({ id, ...r }) => ({ commands: await client.listCommands(id, r) }),
  Watch: ({ id, notices, ...r }) =>
    notices
      ? mapped(client.notices(r), (exit) => ({ exit }))
      : mapped(client.watch(id, r), (event) => ({ [event.type]: event })),
  TakeControl: takeControl,
  Acknowledge: ({ ids = [], ...r }) => client.acknowledge(ids, r),
  List: async (r) => ({ sessions: await client.list(r) }),
  Get: async ({ id, ...r }) => ({ session: await client.get(id, r) }),
  Kill: ({ id, ...r }) => client.kill(id, r),
  Resize: async ({ id, size, ...r }) => ({ session: await client.resize(id, size, r) }),
  Signal: ({ id, ...r }, request) => client.signal(id, request.signal, r),
  GetScreen: ({ id, ...r }) => client.screen(id, r),
  CloseOwner: (r) => client.closeOwner(r),
  GetServerInfo: (r) => client.serverInfo(r),
  ListAsks: async (r) => ({ asks: await client.permissions.listAsks(r) }),
  WatchAsks: (r) =>
    mapped(client.permissions.watchAsks(r), ({ ask, id }) => ({ ask, endedId: id })),
  AnswerAsk: ({ id, decision, ...r }) => client.permissions.answerAsk(id, decision, r),
  ListApprovals: async (r) => ({ approvals: await client.permissions.listApprovals(r) }),
  RevokeApproval: ({ id, ...r }) => client.permissions.revokeApproval(id, r),
  Drain: (r) => client.admin.drain(r),
  Reload: (r) => client.admin.reload(r),
};

async function run({ call, method, request: encoded, ...extras }, state) {
  const reply = (fields) => console.log(JSON.stringify({ call, ...fields }));
  const type = messages[`${method}Response`];
  const send = (response) => {
    const bytes = type.encode(type.fromPartial(response ?? {})).finish();
    reply({ message: Buffer.from(bytes).toString("base64") });
  };
  const name = { RunToEnd: "Spawn", Feed: "Write" }[method] ?? method;
  const request = messages[`${name}Request`].decode(Buffer.from(encoded, "base64"));
  const { signal } = state.controller;
  try {
    const result = methods[method]({ ...asOptions(request), signal }, request, extras);
    if (name !== method) return reply({ value: await result });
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
