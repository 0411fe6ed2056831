"""The asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator
from contextlib import asynccontextmanager, suppress
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import grpc

from ptyrpc.addresses import grpc_target
from ptyrpc.client import admin_calls, calls, completion, errors, feeding, io_calls, steps, streams
from ptyrpc.client.base_client import BaseClient, methods_on
from ptyrpc.client.control import AsyncControl, confirm_release, hold

P = ParamSpec("P")
T = TypeVar("T")


def _unary(
    call: Callable[Concatenate[BaseClient, P], steps.Steps[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    """Turn a generator of steps into a coroutine method that returns the generator's result."""

    @wraps(call, assigned=("__name__", "__doc__"))
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(call(self, *args, **kwargs))

    return method


def _cancelled_once(
    call: Callable[Concatenate[BaseClient, P], steps.Steps[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    """Do what `_unary` does, for a call that has to clean up after it has been cancelled.

    The steps run in a task of their own, which gets only the first cancellation. A caller may be
    cancelled again while they clean up: anyio, for one, does that at every `await`.
    """

    @wraps(call, assigned=("__name__", "__doc__"))
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        task = asyncio.create_task(self._run(call(self, *args, **kwargs)))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            task.cancel()
            self._finish_before_close(task)
            await asyncio.wait([task])
            raise

    return method


def _streaming(
    call: Callable[Concatenate[BaseClient, P], steps.Items[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncGenerator[T, None]]:
    """Turn a generator of steps into an async generator method that yields the emitted items."""

    @wraps(call, assigned=("__name__", "__doc__"))
    async def method(
        self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[T, None]:
        runner = _AsyncStepRunner(self, call(self, *args, **kwargs))
        try:
            while emitted := await runner.advance():
                yield emitted.item
        finally:
            runner.cancel_stream()

    return method


class AsyncClient(BaseClient):
    """An asyncio client for one owner. It belongs to the event loop of its first call."""

    _channel: grpc.aio.Channel | None = None

    spawn = _unary(calls.spawn)
    run_to_end = _cancelled_once(completion.run_to_end)
    write = _unary(io_calls.write)
    feed = _unary(feeding.feed)
    read = _unary(io_calls.read)
    wait = _unary(io_calls.wait)
    wait_any = _unary(io_calls.wait_any)
    run = _unary(io_calls.run)
    list_commands = _unary(io_calls.list_commands)
    watch = _streaming(streams.watch)
    notices = _streaming(streams.notices)
    acknowledge = _unary(calls.acknowledge)
    list = _unary(calls.list_sessions)
    get = _unary(calls.get)
    kill = _unary(calls.kill)
    resize = _unary(io_calls.resize)
    signal = _unary(calls.signal)
    screen = _unary(io_calls.screen)
    close_owner = _unary(calls.close_owner)
    server_info = _unary(steps.server_info)
    require_features = _unary(calls.require_features)
    list_asks = _unary(admin_calls.list_asks)
    watch_asks = _streaming(streams.watch_asks)
    answer_ask = _unary(admin_calls.answer_ask)
    list_approvals = _unary(admin_calls.list_approvals)
    revoke_approval = _unary(admin_calls.revoke_approval)
    reload = _unary(admin_calls.reload)
    drain = _unary(admin_calls.drain)

    @asynccontextmanager
    async def take_control(self, session_id: str) -> AsyncIterator[AsyncControl]:
        """Reserve a session's input until the `async with` block ends.

        Meanwhile `write`, `run` and `resize` need `control_token=control.token`, and raise
        SESSION_CONTROLLED without it. The block ends once the server has released control and
        restored the terminal's size. Control that is lost is never taken again automatically.
        """
        runner = _AsyncStepRunner(self, hold(self, session_id))
        try:
            grant = (await runner.advance()).item
        except BaseException:
            runner.cancel_stream()
            raise

        async def read_to_end() -> errors.PtyrpcError | None:
            try:
                await runner.advance()
            except errors.PtyrpcError as error:
                return error
            return None

        end = asyncio.create_task(read_to_end())
        try:
            yield AsyncControl(grant, end)
        finally:
            if end.cancel():
                runner.cancel_stream()
                await self._run(confirm_release(self, grant.session))

    async def close(self) -> None:
        """Send any outstanding acknowledgements, and disconnect.

        Sessions keep running, apart from those of `run_to_end`.
        """
        try:
            await asyncio.gather(*self._background_tasks, return_exceptions=True)
            await self._run(completion.remove_temporary_sessions(self))
            await self._run(steps.flush_acknowledgements(self))
        finally:
            self._closed = True
            if self._channel:
                await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @cached_property
    def _background_tasks(self) -> set[asyncio.Task[Any]]:
        return set()

    def _finish_before_close(self, task: asyncio.Task[Any]) -> None:
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)

    async def _run(self, call: steps.Steps[T]) -> T:
        runner = _AsyncStepRunner(self, call)
        try:
            result: T = await runner.advance()
        finally:
            runner.cancel_stream()
        return result

    def _method(self, name: str) -> Any:
        """Return the stub method with this gRPC name. The first use opens the channel."""
        if self._closed:
            raise errors.closed()
        if self._channel is None:
            target, options = grpc_target(self.address), self._channel_options()
            self._channel = (
                grpc.aio.secure_channel(target, self._credentials, options)
                if self._credentials
                else grpc.aio.insecure_channel(target, options)
            )
            self._methods = methods_on(self._channel)
        return self._methods[name]


class _AsyncStepRunner:
    """Runs the steps of one call with asyncio, and holds the stream that they have opened."""

    def __init__(self, client: AsyncClient, call: Generator[Any, Any, Any]) -> None:
        self._client = client
        self._call = call
        self._stream: Any = None

    async def advance(self) -> Any:
        """Run steps until an `Emit` and return it, or until the call ends and return its result."""
        try:
            step = next(self._call)
            while not isinstance(step, steps.Emit):
                try:
                    outcome = await self._execute(step)
                except (errors.PtyrpcError, asyncio.CancelledError) as error:
                    step = self._call.throw(error)
                else:
                    step = self._call.send(outcome)
        except StopIteration as end:
            return end.value
        return step

    def cancel_stream(self) -> None:
        if self._stream is not None:
            self._stream.cancel()

    async def _execute(self, step: steps.Step) -> Any:
        """Perform one step and return its outcome. A gRPC failure is raised as a `PtyrpcError`."""
        client = self._client
        try:
            match step:
                case steps.Unary(name, request, metadata, deadline, late_replies):
                    call = client._method(name)(request, metadata=metadata, timeout=deadline)
                    return await (call if late_replies is None else _reply_of(call, late_replies))
                case steps.Open(name, request, metadata):
                    self._stream = client._method(name)(request, metadata=metadata)
                    return dict(tuple(await self._stream.initial_metadata() or ()))
                case steps.Receive():
                    return await self._stream.read() or None
                case steps.Pause(seconds):
                    return await asyncio.sleep(seconds)
                case steps.Background(background, awaited):
                    task = asyncio.create_task(_AsyncStepRunner(client, background).advance())
                    client._finish_before_close(task)
                    return await asyncio.shield(task) if awaited else None
        except grpc.RpcError as error:
            failure = errors.closed() if client._closed else errors.from_rpc(error, client.address)
            raise failure from None
        except asyncio.CancelledError:
            # gRPC reports a closed channel as if the calling task had been cancelled.
            calling = asyncio.current_task()
            if client._closed and calling and not calling.cancelling():
                raise errors.closed() from None
            raise


async def _reply_of(call: Any, late_replies: list[Any]) -> Any:
    """Return a call's reply. If cancelled, add a reply that comes soon to `late_replies`."""
    reply = asyncio.ensure_future(call)
    try:
        return await asyncio.shield(reply)
    except asyncio.CancelledError:
        with suppress(grpc.RpcError, TimeoutError):
            late_replies.append(await asyncio.wait_for(reply, steps.LATE_REPLY_SECONDS))
        raise
