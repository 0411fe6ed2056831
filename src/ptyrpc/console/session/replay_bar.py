"""The controls under an ended session's terminal, while its output is being replayed."""

from nicegui import events, ui

from ptyrpc.client import AsyncClient, Session
from ptyrpc.console.session.player import Player
from ptyrpc.console.session.terminal import Terminal
from ptyrpc.console.session.timeline import IDLE_SECONDS, Timeline

_SPEEDS = {speed: f"{speed}\N{MULTIPLICATION SIGN}" for speed in (0.5, 1, 2, 4, 8, 16)}


class ReplayBar(ui.element):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__()
        self._terminal = terminal
        self._player: Player | None = None
        self._slider_percent = -1.0
        with self.props("role=group aria-label=Replay").classes("replay"):
            with ui.element().classes("replay-controls") as self._controls:
                self._play = ui.button(on_click=self._toggle).props("round dense")
                self._slider = ui.element("input").classes("seek")
                self._slider.props("type=range min=0 max=100 step=any aria-label=Seek")
                self._slider.on("input", self._seek, js_handler="(e) => emit(e.target.value)")
                self._clock = ui.label().classes("clock")
                self._speed = ui.select(_SPEEDS, value=1, on_change=self._apply_settings)
                self._speed.props("dense outlined options-dense aria-label=Speed")
                self._skip = ui.switch("Skip idle time", value=True, on_change=self._apply_settings)
                self._skip.props("dense").tooltip(f"Shorten each pause to {IDLE_SECONDS:g} s")
            self._note = ui.label().classes("muted").props("role=status")
        self._controls.visible = False

    async def run(self, client: AsyncClient, session: Session) -> None:
        """Replay until cancelled. A later call goes on from the same place."""
        if not self._player:
            timeline = await Timeline.load(client, session, self._show_progress)
            self._player = Player(client, session.id, timeline, self._terminal)
            self._controls.visible, self._skip.visible = True, timeline.timed
            self._note.text = _caveats(timeline)
            self._player.set_playing(True)
            self.client.run_javascript(f"getHtmlElement({self._play.id})?.focus()")
        await self._player.run(self._show_state)

    def rewind(self) -> None:
        if self._player:
            self._player.seek(0)
            self._player.set_playing(True)

    def _show_progress(self, fraction: float) -> None:
        self._note.text = f"Reading the session's times… {fraction:.0%}"

    def _show_state(self) -> None:
        assert self._player
        seconds, duration = self._player.seconds, self._player.duration
        percent = 100 * seconds / duration if duration else 100
        # The slider is not told of its own moves, because it may have moved on since.
        if abs(percent - self._slider_percent) >= 0.1:
            self._slider_percent = percent
            slider = f"getHtmlElement({self._slider.id})"
            self.client.run_javascript(
                f"{slider}.matches(':active') || ({slider}.value = {percent})"
            )
        if self._player.timeline.timed:
            self._clock.text = f"{_clock_time(seconds)} / {_clock_time(duration)}"
        else:
            self._clock.text = f"{percent:.0f}%"
        icon, name = ("pause", "Pause") if self._player.playing else ("play_arrow", "Play")
        if self._play.icon != icon:
            self._play.props(f"aria-label={name}").icon = icon

    def _toggle(self) -> None:
        assert self._player
        self._player.set_playing(not self._player.playing)

    def _seek(self, event: events.GenericEventArguments) -> None:
        assert self._player
        self._slider_percent = float(event.args)
        self._player.seek(self._player.duration * self._slider_percent / 100)

    def _apply_settings(self) -> None:
        assert self._player
        self._player.speed = self._speed.value
        self._player.set_skip_idle(bool(self._skip.value))


def _caveats(timeline: Timeline) -> str:
    if timeline.end == timeline.start:
        return "This session has no output."
    sentences = []
    if not timeline.timed:
        sentences.append("This session has no times, so its output plays at an even pace.")
    if timeline.start:
        sentences.append(f"The first {timeline.start:,} bytes of output are no longer kept.")
    return " ".join(sentences)


def _clock_time(seconds: float) -> str:
    minutes, whole_seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{whole_seconds:02}" if hours else f"{minutes}:{whole_seconds:02}"
