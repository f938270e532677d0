"""The loop of the engine's process: take orders from the pipe, run a step, send its tokens."""

import os
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, BinaryIO, NoReturn

from minutebook_engine import wire
from minutebook_engine.engine import Engine
from minutebook_engine.loading import load_engine
from minutebook_engine.messages import EngineError, RequestError
from minutebook_engine.scheduling.sequence import Sequence


@dataclass(frozen=True)
class _Prepared:
    id: int
    sequence: Future[Sequence]


class Server:
    def __init__(self, pipe_in: BinaryIO, pipe_out: BinaryIO) -> None:
        self._pipe_in, self._pipe_out = pipe_in, pipe_out
        self._orders: SimpleQueue[Any] = SimpleQueue()
        self._grammar_thread = ThreadPoolExecutor(max_workers=1)
        self._preparing: dict[int, Future[Sequence]] = {}

    def run(self) -> NoReturn:
        Thread(target=self._listen, daemon=True).start()
        try:
            engine = load_engine(self._orders.get())
            self._send(engine.loaded)
            self._serve(engine)
        except Exception as error:
            self._send(_explain(error))
        os._exit(1)

    def _listen(self) -> None:
        """The pipe closes when the worker dies, however it dies, and that ends us even in mid-load."""
        try:
            while True:
                self._orders.put(wire.read(self._pipe_in))
        finally:
            os._exit(0)

    def _serve(self, engine: Engine) -> None:
        while True:
            while not (engine.busy and self._orders.empty()):
                self._obey(engine, self._orders.get())
            if updates := engine.step():
                self._send(updates)

    def _obey(self, engine: Engine, order: wire.Start | wire.Abort | _Prepared) -> None:
        try:
            match order:
                case wire.Start(id, request) if request.grammar is None:
                    engine.add(engine.prepare(id, request))
                case wire.Start(id, request):
                    # A large grammar takes a second to compile, and the running streams must not wait for it.
                    self._preparing[id] = self._grammar_thread.submit(engine.prepare, id, request)
                    self._preparing[id].add_done_callback(lambda future: self._orders.put(_Prepared(id, future)))
                case _Prepared(id, sequence) if self._preparing.pop(id, None):
                    engine.add(sequence.result())
                case wire.Abort(id) if id in self._preparing:
                    self._preparing.pop(id).cancel()
                case wire.Abort(id):
                    engine.abort(id)
        except RequestError as error:
            self._send([(order.id, error)])

    def _send(self, message: object) -> None:
        try:
            self._pipe_out.write(wire.encode(message))
            self._pipe_out.flush()
        except BrokenPipeError:
            os._exit(0)


def _explain(error: Exception) -> EngineError:
    """The text of an arbitrary exception may quote token ids, so only that of a resource failure is passed on."""
    if isinstance(error, EngineError):
        return error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
    if isinstance(error, MemoryError | OSError | RuntimeError | ImportError):
        cause += ": " + str(error).partition("\n")[0]
    return EngineError(f"The engine failed with {cause}")
