import type { Backend } from "./backend.ts";
import type { Host } from "./host.ts";

const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 60_000;

/** What one conversation has not been told yet. */
interface Backlog {
  /** The conversations whose news is still to be taken: this one, or its subagents. */
  sources: Set<string>;
  /** News that has been taken. It cannot be taken again, so it stays here until it is sent. */
  texts: string[];
  /** Whether the message should start a turn. */
  wake: boolean;
}

/**
 * Brings news to idle conversations. A busy one is left alone, because its tool results carry its
 * news.
 *
 * Nobody reads what a subagent says once it has finished, so its news goes to the conversation at
 * the top of its family, which can resume it.
 */
export class Waker {
  readonly #host: Host;
  readonly #backend: Backend;
  readonly #busy = new Set<string>();
  /** The backlogs, by the top-level conversation that will get them. */
  readonly #backlogs = new Map<string, Backlog>();
  #queue = Promise.resolve();
  #closed = false;

  constructor(host: Host, backend: Backend) {
    this.#host = host;
    this.#backend = backend;
  }

  /** Notes that a conversation may have news. With `text`, that is the news. */
  announce(conversation: string, text?: string): void {
    this.#enqueue(async () => {
      const top = await this.#topOf(conversation);
      if (!top) {
        this.#forget(conversation);
        return;
      }
      const backlog = this.#backlogs.get(top) ?? { sources: new Set(), texts: [], wake: false };
      this.#backlogs.set(top, backlog);
      if (text) {
        backlog.texts.push(label(text, conversation, top));
      } else {
        backlog.sources.add(conversation);
        backlog.wake = true;
      }
      this.#deliverAll();
    });
  }

  setBusy(conversation: string, busy: boolean): void {
    if (busy) this.#busy.add(conversation);
    else if (this.#busy.delete(conversation)) this.#deliverAll();
  }

  /** The user has stopped a turn, so the news that was waiting must not start the next one. */
  aborted(conversation: string): void {
    this.#enqueue(() => {
      const backlog = this.#backlogs.get(conversation);
      if (backlog) backlog.wake = false;
    });
  }

  /** The conversation has changed, perhaps by a redo that lets its backlog be sent. */
  updated(conversation: string): void {
    if (this.#backlogs.has(conversation)) this.#enqueue(() => this.#deliver(conversation));
  }

  deleted(conversation: string): void {
    this.#enqueue(() => {
      this.#forget(conversation);
    });
  }

  close(): void {
    this.#closed = true;
  }

  /** Runs the steps one at a time, so that no news is sent twice. A step that fails is retried. */
  #enqueue(step: () => Promise<void> | void, retryMs = FIRST_RETRY_MS): void {
    this.#queue = this.#queue.then(async () => {
      try {
        if (!this.#closed) await step();
      } catch (error) {
        if (retryMs === FIRST_RETRY_MS) this.#host.report("A notice is delayed", error);
        setTimeout(() => {
          this.#enqueue(step, Math.min(2 * retryMs, LONGEST_RETRY_MS));
        }, retryMs).unref();
      }
    });
  }

  #deliverAll(): void {
    for (const top of this.#backlogs.keys()) this.#enqueue(() => this.#deliver(top));
  }

  async #deliver(top: string): Promise<void> {
    const backlog = this.#backlogs.get(top);
    if (!backlog || this.#busy.has(top)) return;
    const conversation = await this.#host.conversation(top);
    if (!conversation) this.#forget(top);
    // If the user has undone some messages, a new one would make OpenCode discard them for good.
    if (!conversation || conversation.revert) return;
    for (const source of backlog.sources) {
      if (this.#busy.has(source)) continue;
      const text = await this.#backend.takeNews(source);
      if (text) backlog.texts.push(label(text, source, top));
      backlog.sources.delete(source);
    }
    if (backlog.texts.length) {
      await this.#host.prompt(top, backlog.texts.join("\n\n"), !backlog.wake);
      backlog.texts = [];
    }
    if (!backlog.sources.size) this.#backlogs.delete(top);
  }

  /** Returns the conversation that has no parent, or undefined if it has been deleted. */
  async #topOf(id: string): Promise<string | undefined> {
    const conversation = await this.#host.conversation(id);
    return conversation?.parentID ? this.#topOf(conversation.parentID) : conversation?.id;
  }

  #forget(conversation: string): void {
    this.#busy.delete(conversation);
    this.#backlogs.delete(conversation);
    // Ending sessions can take seconds, which other conversations' news should not wait for.
    this.#backend.closeConversation(conversation).catch((error: unknown) => {
      this.#host.report("A deleted conversation's terminal sessions may still be running", error);
    });
  }
}

function label(text: string, source: string, top: string): string {
  if (source === top) return text;
  return `This is for the subagent with task_id ${source}, and only it can reach these sessions:\n${text}`;
}
