// A browser drops the focus when the focused element is moved or replaced, as a row is when its
// session changes state. This gives the focus back to the element with the same `data-focus-key`.
let focusKey;

document.addEventListener("focusin", (event) => (focusKey = event.target.dataset.focusKey));
document.addEventListener("pointerdown", () => (focusKey = undefined));

new MutationObserver(() => {
  if (focusKey && document.activeElement === document.body) {
    const selector = `[data-focus-key="${CSS.escape(focusKey)}"]`;
    document.querySelector(selector)?.focus({ preventScroll: true });
  }
}).observe(document.body, { childList: true, subtree: true });
