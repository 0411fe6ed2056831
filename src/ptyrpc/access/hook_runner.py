"""Loading and running hooks, so that a slow or broken one affects only its own call."""

import asyncio
import importlib
import importlib.util
import inspect
import logging
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from ptyrpc.errors import Reason, Refusal, StartupError
from ptyrpc.hooks import HookContext
from ptyrpc.tasks import BackgroundTasks

log = logging.getLogger(__name__)

C = TypeVar("C", bound=HookContext)

# A thread cannot be stopped. Without this limit, a hook that hangs would pile up threads for ever.
_MAX_THREADS = 512


class Hook:
    """One of the operator's hooks. A plain function runs on a thread, so that it may block."""

    def __init__(self, name: str, function: Callable[[Any], object], timeout: float) -> None:
        self._name = name
        self._function = function
        self._timeout = timeout
        self._free_threads = threading.BoundedSemaphore(_MAX_THREADS)
        self._tasks = BackgroundTasks()

    async def run(self, context: C) -> C:
        """Return the context as the hook left or returned it. Any failure raises a Refusal."""
        task = asyncio.create_task(self._call(context))
        try:
            # `wait_for` would go on waiting for a hook that ignores its cancellation.
            await asyncio.wait([task], timeout=self._timeout)
        finally:
            task.cancel()
        if not task.done():
            raise self.failed(f"took longer than {self._timeout:g} s (hook_timeout)")
        result = task.result()
        if isinstance(result, BaseException):
            # Its message could hold an env value or a password, so only the place is logged.
            frames = traceback.extract_tb(result.__traceback__)
            where = f"{frames[-1].filename}:{frames[-1].lineno}"
            raise self.failed(f"raised {type(result).__name__}", where)
        if result is None:
            return context
        if not isinstance(result, type(context)):
            raise self.failed(f"returned a {type(result).__name__}, not None or its argument")
        return result

    def run_in_background(self, context: HookContext) -> None:
        async def run_quietly() -> None:
            try:
                await self.run(context)
            except Refusal:
                return  # It has been logged, and there is no call left to refuse.

        self._tasks.start(run_quietly())

    def failed(self, how: str, where: str = "") -> Refusal:
        log.error("hook failed", extra={"hook": self._name, "error": how, "where": where})
        return Refusal(
            Reason.HOOK_FAILED, f"the server's {self._name} hook {how}; tell its operator"
        )

    async def _call(self, context: HookContext) -> object:
        try:
            if inspect.iscoroutinefunction(self._function):
                return await self._function(context)
            result = await asyncio.wrap_future(self._start_thread(context))
            return await result if inspect.isawaitable(result) else result
        except BaseException as error:  # Even SystemExit must not take the server with it.
            return error

    def _start_thread(self, context: HookContext) -> Future[object]:
        if not self._free_threads.acquire(blocking=False):
            raise TimeoutError("too many earlier calls of this hook have not returned")
        outcome: Future[object] = Future()
        outcome.set_running_or_notify_cancel()

        def call() -> None:
            try:
                outcome.set_result(self._function(context))
            except BaseException as error:
                outcome.set_result(error)
            finally:
                self._free_threads.release()

        threading.Thread(target=call, name=f"hook-{self._name}", daemon=True).start()
        return outcome


def load_hook(name: str, target: str | None, base: Path, timeout: float) -> Hook | None:
    """Load `module:function`, or `file.py:function` with a path relative to `base`."""
    if target is None:
        return None
    source, _, attribute = target.rpartition(":")
    if not source or not attribute:
        raise StartupError(f'hooks.{name} should be "module:function" or "file.py:function"')
    try:
        if source.endswith(".py"):
            module = _import_file(base / Path(source).expanduser())
        else:
            module = importlib.import_module(source)
        function = getattr(module, attribute)
    except Exception as error:
        raise StartupError(f"hooks.{name}: cannot load {target}: {error!r}") from None
    if not callable(function):
        raise StartupError(f"hooks.{name}: {target} is not callable")
    return Hook(name, function, timeout)


@cache
def _import_file(path: Path) -> ModuleType:
    """Import a file only once, as `import` would, so that its hooks share their variables."""
    spec = importlib.util.spec_from_file_location(f"ptyrpc_hooks_{path.stem}", path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
