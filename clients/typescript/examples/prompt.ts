// Answers a program's prompt, follows it to its end and searches its output.
// Start a server with `ptyrpc serve`, then run `npm run example`.

import { Client, PtyrpcError } from "ptyrpc";

const script = 'printf "Name? "; read name; echo "Hello, $name"; seq 3';
const client = new Client();
try {
  const { session, result } = await client.spawn("sh", ["-c", script], {
    wait: { inputWanted: true },
  });
  console.log("asked:", result.text.trim());

  const { position } = await client.write(session.id, { text: "world", keys: ["Enter"] });
  for await (const event of client.watch(session.id, { position })) {
    if (event.type === "output") process.stdout.write(event.data);
    if (event.type === "exit") console.log("exit code:", event.session?.exit?.code);
  }

  const { lines } = await client.read(session.id, { pattern: "^Hello" });
  for (const line of lines) console.log(`line ${line.number}: ${line.text}`);

  await client.kill(session.id, { cleanup: true });
} catch (error) {
  if (!(error instanceof PtyrpcError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await client.close();
}
