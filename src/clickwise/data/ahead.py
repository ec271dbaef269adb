"""Run work on a series of items ahead of its consumer, in threads, keeping the order."""

import collections
import itertools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_END: Any = object()


def workers() -> int:
    """How many threads parse and encode. One learner cannot keep up with more."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 6)


def ahead(
    items: Iterator[Item], work: Callable[[Item, Callable[[], Any]], Result], *, may_block: bool
) -> Iterator[Result]:
    """Yield `work(item, wait_turn)` for each item; `wait_turn()` returns once all earlier work is done.

    Items that `may_block`, as a pipe's do, are fetched in the consumer's thread, where Ctrl-C reaches them.
    So no thread ever waits on the outside world, and all can be joined when the consumer stops.
    """
    first, second = _now(items), _now(items)
    if first.result() is _END:
        return
    if not second.exception() and second.result() is _END:
        yield work(first.result(), lambda: None)
        return

    def run(fetched: Future[Any], earlier: list[Future[Any]]) -> Any:
        item = fetched.result()
        return _END if item is _END else work(item, lambda: wait(earlier))

    threads = workers()
    fetcher, pool = ThreadPoolExecutor(1, "clickwise-read"), ThreadPoolExecutor(threads, "clickwise-parse")
    later = iter(lambda: _now(items) if may_block else fetcher.submit(next, items, _END), None)
    fetches = itertools.chain([first, second], later)
    pending: collections.deque[Future[Any]] = collections.deque()
    try:
        while True:
            while len(pending) < threads + 1:
                pending.append(pool.submit(run, next(fetches), list(pending)))
            if (result := pending.popleft().result()) is _END:
                return
            yield result
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        fetcher.shutdown(cancel_futures=True)
        pool.shutdown()


def _now(items: Iterator[Any]) -> Future[Any]:
    """Fetch an item here, keeping an error until its turn comes."""
    fetched: Future[Any] = Future()
    try:
        fetched.set_result(next(items, _END))
    except Exception as error:
        fetched.set_exception(error)
    return fetched
