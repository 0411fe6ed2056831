"""The blocking client."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import grpc

from ptyrpc.addresses import grpc_target
from ptyrpc.client import admin_calls, calls, completion, errors, feeding, io_calls, steps, streams
from ptyrpc.client.base_client import BaseClient, methods_on
from ptyrpc.client.control import Control, confirm_release, hold

P = ParamSpec("P")
T = TypeVar("T")


def _unary(
    call: Callable[Concatenate[BaseClient, P], steps.Steps[T]],
) -> Callable[Concatenate["Client", P], T]:
    """Turn a generator of steps into a blocking method that returns the generator's result."""

    @wraps(call, assigned=("__name__", "__doc__"))
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(call(self, *args, **kwargs))

    return method


def _streaming(
    call: Callable[Concatenate[BaseClient, P], steps.Items[T]],
) -> Callable[Concatenate["Client", P], Generator[T, None, None]]:
    """Turn a generator of steps into a generator method that yields the emitted items."""

    @wraps(call, assigned=("__name__", "__doc__"))
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        runner = _BlockingStepRunner(self, call(self, *args, **kwargs))
        try:
            while emitted := runner.advance():
                yield emitted.item
        finally:
            runner.cancel_stream()

    return method


class Client(BaseClient):
    """A blocking client for one owner. Threads may share it."""

    _channel: grpc.Channel | None = None

    spawn = _unary(calls.spawn)
    run_to_end = _unary(completion.run_to_end)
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

    @contextmanager
    def take_control(self, session_id: str) -> Iterator[Control]:
        """Reserve a session's input until the `with` block ends.

        Meanwhile `write`, `run` and `resize` need `control_token=control.token`, and raise
        SESSION_CONTROLLED without it. The block ends once the server has released control and
        restored the terminal's size. Control that is lost is never taken again automatically.
        """
        runner = _BlockingStepRunner(self, hold(self, session_id))
        end: Future[errors.PtyrpcError | None] = Future()
        released = threading.Event()

        def read_to_end() -> None:
            try:
                runner.advance()
            except errors.PtyrpcError as error:
                end.set_result(None if released.is_set() else error)
            else:
                end.set_result(None)

        grant = None
        try:
            grant = runner.advance().item
            threading.Thread(target=read_to_end, name="ptyrpc-control", daemon=True).start()
            yield Control(grant, end)
        finally:
            still_held = not end.done()
            released.set()
            runner.cancel_stream()
            if grant is not None and still_held:
                self._run(confirm_release(self, grant.session))

    def close(self) -> None:
        """Close the connection, which fails any call in progress.

        Sessions keep running, apart from those of `run_to_end`.
        """
        self._run(completion.remove_temporary_sessions(self))
        self._run(steps.flush_acknowledgements(self))
        with self._lock:
            self._closed = True
        if self._channel:
            self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, call: steps.Steps[T]) -> T:
        runner = _BlockingStepRunner(self, call)
        try:
            result: T = runner.advance()
        finally:
            runner.cancel_stream()
        return result

    def _method(self, name: str) -> Any:
        """Return the stub method with this gRPC name. The first use opens the channel."""
        with self._lock:
            if self._closed:
                raise errors.closed()
            if self._channel is None:
                target, options = grpc_target(self.address), self._channel_options()
                self._channel = (
                    grpc.secure_channel(target, self._credentials, options)
                    if self._credentials
                    else grpc.insecure_channel(target, options)
                )
                self._methods = methods_on(self._channel)
        return self._methods[name]


class _BlockingStepRunner:
    """Runs the steps of one call in the calling thread, and holds the stream that they opened."""

    def __init__(self, client: Client, call: Generator[Any, Any, Any]) -> None:
        self._client = client
        self._call = call
        self._stream: Any = None

    def advance(self) -> Any:
        """Run steps until an `Emit` and return it, or until the call ends and return its result."""
        try:
            step = next(self._call)
            while not isinstance(step, steps.Emit):
                try:
                    outcome = self._execute(step)
                except BaseException as error:
                    step = self._call.throw(error)
                else:
                    step = self._call.send(outcome)
        except StopIteration as end:
            return end.value
        return step

    def cancel_stream(self) -> None:
        if self._stream is not None:
            self._stream.cancel()

    def _execute(self, step: steps.Step) -> Any:
        """Perform one step and return its outcome. A gRPC failure is raised as a `PtyrpcError`."""
        client = self._client
        try:
            match step:
                case steps.Unary(name, request, metadata, deadline, None):
                    return client._method(name)(request, metadata=metadata, timeout=deadline)
                case steps.Unary(name, request, metadata, deadline, list(late_replies)):
                    call = client._method(name).future(request, metadata=metadata, timeout=deadline)
                    return _reply_of(call, late_replies)
                case steps.Open(name, request, metadata):
                    self._stream = client._method(name)(request, metadata=metadata)
                    return dict(self._stream.initial_metadata() or ())
                case steps.Receive():
                    return next(self._stream, None)
                case steps.Pause(seconds):
                    return time.sleep(seconds)
                case steps.Background(background):
                    return _BlockingStepRunner(client, background).advance()
        except grpc.RpcError as error:
            failure = errors.closed() if client._closed else errors.from_rpc(error, client.address)
            raise failure from None
        except ValueError:
            # gRPC raises this if another thread has closed the channel since `_method` returned.
            if client._closed:
                raise errors.closed() from None
            raise


def _reply_of(call: Any, late_replies: list[Any]) -> Any:
    """Return a call's reply. If interrupted, add a reply that comes soon to `late_replies`."""
    try:
        return call.result()
    except BaseException:
        with suppress(grpc.RpcError, grpc.FutureTimeoutError):
            late_replies.append(call.result(steps.LATE_REPLY_SECONDS))
        raise
    finally:
        call.cancel()
