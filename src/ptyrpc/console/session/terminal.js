// The browser's half of terminal.py. It replaces the component of `ui.xterm`, and uses its xterm.js.
import { FitAddon, Terminal, WebLinksAddon } from "nicegui-xterm";

const LARGEST_FONT = 14;
const SMALLEST_FONT = 10;
// Input is sent in pieces, because one write takes at most 64 KiB and a character has up to 4 bytes.
const INPUT_PIECES = /[^]{1,16000}/gu;
const ARROWS = { Up: "A", Down: "B", Right: "C", Left: "D" };
const KEYS = { "Ctrl-C": "\x03", "Ctrl-D": "\x04", Esc: "\x1b", Tab: "\t" };
// xterm.js repeats these sequences as often as their parameter says, which could freeze the page.
const MOST_REPEATS = { b: 65535, I: 1000, L: 1000, M: 1000, S: 1000, T: 1000, Z: 1000 };

function openLink(_event, address) {
  if (/^https?:\/\//i.test(address)) window.open(address, "_blank", "noopener,noreferrer");
}

export default {
  template: `<div class="terminal-frame"><div ref="screen" class="terminal-screen"></div></div>`,
  props: { options: Object, resourcePath: String, pipes: Boolean, typing: Boolean, pasteLimit: Number },
  emits: ["keys", "fit", "leave", "hidden", "overflow"],
  watch: {
    typing(typing) {
      this.terminal.options.disableStdin = !typing;
      this.wanted = "";
      this.layOut();
      if (typing) this.terminal.focus();
    },
  },
  mounted() {
    // The text of an OSC 8 link can differ from its address, so the address is shown as a tooltip.
    const linkHandler = {
      activate: openLink,
      hover: (_event, address) => (this.$el.title = address),
      leave: () => this.$el.removeAttribute("title"),
    };
    const options = { ...this.options, linkHandler, convertEol: this.pipes, disableStdin: true };
    const terminal = (this.terminal = new Terminal(options));
    terminal.loadAddon((this.fitter = new FitAddon()));
    terminal.loadAddon(new WebLinksAddon(openLink));
    terminal.attachCustomKeyEventHandler(this.isForProgram);
    terminal.open(this.$refs.screen);
    for (const [final, most] of Object.entries(MOST_REPEATS)) {
      terminal._core.registerCsiHandler({ final }, ({ params }) => {
        params[0] = Math.min(params[0], most);
        return false;
      });
    }
    this.forwardInput();
    this.$el.addEventListener("paste", this.paste, { capture: true });
    window.addEventListener("pagehide", () => this.$emit("hidden"));
    this.observer = new ResizeObserver(() => requestAnimationFrame(this.layOut));
    this.observer.observe(this.$el);
    this.$nextTick(() => {
      const href = `${window.path_prefix}${this.resourcePath}/xterm.css`;
      const link = Object.assign(document.createElement("link"), { rel: "stylesheet", href });
      document.head.prepend(link);
      link.onload = this.layOut;
    });
  },
  unmounted() {
    this.observer.disconnect();
    this.terminal.dispose();
  },
  methods: {
    // Resolves once everything has been drawn, which is how the console paces its output.
    draw(parts) {
      const start = () => this.drawInOrder(parts);
      return (this.drawing = Promise.resolve(this.drawing).then(start, start));
    },
    async drawInOrder(parts) {
      for (const part of parts) {
        if (typeof part === "string") {
          await new Promise((resolve) => this.terminal.write(part, resolve));
        } else if (part.columns !== this.terminal.cols || part.rows !== this.terminal.rows) {
          this.terminal.resize(part.columns, part.rows);
          this.layOut();
        }
      }
      this.revealCursor();
      // NiceGUI keeps a copy of each message until it is acknowledged, which otherwise takes 3 s.
      window.ack();
    },
    describe() {
      const { rows, cols, buffer } = this.terminal;
      const { baseY, cursorX, cursorY } = buffer.active;
      const line = (_, row) => buffer.active.getLine(baseY + row).translateToString().trimEnd();
      return [Array.from({ length: rows }, line), cursorY, Math.min(cursorX, cols - 1)];
    },
    // A screen can be taller than its frame even in the smallest font. The frame then scrolls to
    // the cursor whenever that moves to another row.
    revealCursor() {
      const { terminal, $el: frame } = this;
      const rowHeight = terminal.element.offsetHeight / terminal.rows;
      const top = terminal.buffer.active.cursorY * rowHeight;
      if (top === this.cursorTop) return;
      this.cursorTop = top;
      const least = top + 3 * rowHeight - frame.clientHeight;
      frame.scrollTop = Math.min(Math.max(frame.scrollTop, least), top);
    },
    press(name) {
      const prefix = this.terminal.modes.applicationCursorKeysMode ? "\x1bO" : "\x1b[";
      this.terminal.input(KEYS[name] ?? prefix + ARROWS[name]);
    },
    // xterm.js reports its answers to terminal queries as data too. The keeper has already answered
    // those, so data is sent only if xterm.js has just announced it as the user's.
    forwardInput() {
      const { terminal } = this;
      let fromUser = false;
      let composing = false;
      terminal._core.coreService.onUserInput(() => (fromUser = true));
      terminal.onData((text) => {
        if (fromUser) for (const piece of text.match(INPUT_PIECES) ?? []) this.$emit("keys", piece, "utf-8");
        fromUser = false;
        setTimeout(forget);
      });
      // Only mouse reports in the oldest encoding are binary.
      terminal.onBinary((bytes) => this.$emit("keys", bytes, "latin-1"));
      // xterm.js leaves some of what is typed in its hidden textarea, and that may be a password.
      const forget = () => composing || (terminal.textarea.value = "");
      terminal.textarea.addEventListener("compositionstart", () => (composing = true));
      terminal.textarea.addEventListener("compositionend", () => (composing = false));
    },
    paste(event) {
      event.preventDefault();
      event.stopPropagation();
      // An escape character could end a bracketed paste early, and the rest would run as commands.
      const text = event.clipboardData.getData("text/plain").replaceAll("\x1b", "");
      if (!this.typing || !text) return;
      if (new Blob([text]).size > this.pasteLimit) this.$emit("overflow");
      else this.terminal.paste(text);
    },
    // Returns false for a key that is left to the browser.
    isForProgram(event) {
      const { key, ctrlKey, shiftKey } = event;
      if (!this.typing) {
        const pages = { PageUp: -1, PageDown: 1 }[key];
        if (pages && event.type === "keydown") {
          event.preventDefault();
          this.terminal.scrollPages(pages);
        }
        return false;
      }
      if ((ctrlKey && key === "]") || (shiftKey && key === "Escape")) {
        event.preventDefault();
        if (event.type === "keydown") this.$emit("leave");
        return false;
      }
      if (ctrlKey && key.toLowerCase() === "c" && this.terminal.hasSelection()) {
        setTimeout(() => this.terminal.clearSelection());
        return false;
      }
      return true;
    },
    // A terminal that is only watched keeps the session's size, and its font shrinks to fit. Under
    // control the session is asked to take the size that fits. Output from pipes has no size.
    layOut() {
      const { terminal, fitter } = this;
      if (!this.$el.clientWidth) return;
      if (this.pipes || this.typing) {
        terminal.options.fontSize = this.$el.clientWidth < 600 ? 12 : LARGEST_FONT;
        if (this.pipes) return fitter.fit();
        const { rows, cols } = fitter.proposeDimensions() ?? {};
        if (rows && cols && this.wanted !== `${rows} ${cols}`) this.$emit("fit", rows, cols);
        this.wanted = `${rows} ${cols}`;
        return;
      }
      for (let size = LARGEST_FONT; size >= SMALLEST_FONT; size--) {
        terminal.options.fontSize = size;
        const room = fitter.proposeDimensions();
        if (!room || (room.cols >= terminal.cols && room.rows >= terminal.rows)) break;
      }
      this.revealCursor();
    },
  },
};
