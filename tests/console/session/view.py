"""A session's page, as its tests look at it."""

from contextlib import suppress

from playwright.sync_api import expect

from tests.harness import eventually

PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}
_XTERM = "getElement(document.querySelector('.terminal-frame')).terminal"
_ROWS = f"""() => {{
    const terminal = {_XTERM}, buffer = terminal.buffer.active;
    const row = (_, y) => buffer.getLine(buffer.baseY + y).translateToString().trimEnd();
    return Array.from({{ length: terminal.rows }}, row);
}}"""


class View:
    def __init__(self, console, page, session_id):
        self.page, self.id = console.visit(page, f"/sessions/{session_id}"), session_id
        self.terminal = page.locator(".xterm-rows")
        self.keyboard = page.get_by_label("Terminal input")
        self.bar = page.locator(".control-status")
        self.problem = page.locator(".problem")
        expect(self.terminal.or_(page.locator(".empty-state"))).to_be_visible()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def xterm(self, expression):
        return self.page.evaluate(f"{_XTERM}.{expression}")

    def rows(self):
        return self.page.evaluate(_ROWS)

    def size(self):
        return self.xterm("rows"), self.xterm("cols")

    def shows(self, text):
        expect(self.terminal).to_contain_text(text)

    def agrees_with(self, api):
        """Wait until the terminal has the size, the text and the cursor that GetScreen gives."""
        seen = []

        def agree():
            screen = api.GetScreen(id=self.id)
            cursor = screen.cursor.row, screen.cursor.column
            column = min(self.xterm("buffer.active.cursorX"), screen.size.columns - 1)
            seen[:] = [
                (self.rows(), self.size(), (self.xterm("buffer.active.cursorY"), column)),
                (list(screen.lines), (screen.size.rows, screen.size.columns), cursor),
            ]
            return seen[0] == seen[1]

        with suppress(AssertionError):
            eventually(agree, 60)
        assert seen[0] == seen[1]

    def take_control(self):
        self.button("Take control").click()
        expect(self.keyboard).to_be_focused()

    def paste(self, text):
        self.keyboard.evaluate(
            """(textarea, text) => {
                const clipboardData = new DataTransfer();
                clipboardData.setData("text/plain", text);
                const event = new ClipboardEvent("paste", { clipboardData, bubbles: true });
                textarea.dispatchEvent(event);
            }""",
            text,
        )

    def click_row(self, row):
        """Click the start of a row. xterm.js looks for a link as the mouse moves."""
        area = self.page.locator(".xterm-rows > div").nth(row).bounding_box()
        x, y = area["x"] + 20, area["y"] + area["height"] / 2
        self.page.mouse.move(x + 20, y)
        self.page.mouse.click(x, y)
