"""A time limit for the clients' calls that have none, or that don't always keep theirs."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def within[T](seconds: float, call: Callable[..., T], *arguments: object) -> T:
    """What `call` returns. One that overruns is abandoned, with TimeoutError."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(call(*arguments))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="kafka-call", daemon=True).start()
    try:
        return result.result(seconds)
    except TimeoutError:
        raise TimeoutError(f"no answer in {seconds:g} s") from None
