"""The pool of threads: `ordered_map`, tasks and queues."""

import itertools
import threading
import time

import pytest

from mmapmatrix._base import Stopped, TaskQueue, config, configured
from mmapmatrix._base.configuration import Config
from mmapmatrix._base.threads import ordered_map, running_tasks, start_task


def test_order_is_kept_when_later_items_finish_first():
    second_is_done = threading.Event()

    def work(item):
        assert item != 0 or second_is_done.wait(60)
        second_is_done.set()
        return -item

    assert list(ordered_map(work, range(100), 3)) == [-item for item in range(100)]
    assert list(ordered_map(work, [], 3)) == []


def test_it_reads_only_so_far_ahead_and_stops_when_closed():
    items, before = itertools.count(), running_tasks()
    results = ordered_map(int, items, 2)
    list(itertools.islice(results, 10))
    assert running_tasks() == before + 2
    results.close()
    assert next(items) <= 10 + 2 + 2
    assert running_tasks() == before


@pytest.mark.parametrize(
    ("work", "items"),
    [(lambda item: 6 // item, [1, 2, 3, 0, 1]), (int, map(lambda item: 6 // item, [1, 2, 3, 0, 1]))],  # noqa: C417
    ids=["in the work", "in the items"],
)
def test_an_error_comes_in_its_place(work, items):
    results = ordered_map(work, items, 3)
    assert list(itertools.islice(results, 3)) == [6, 3, 2]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_closing_stops_a_map_inside_the_work():
    is_inside, finished = threading.Event(), []

    def work(item):
        if item:
            for _ in ordered_map(lambda _: is_inside.set() or time.sleep(0.01), range(1000), 1):
                pass
            finished.append(item)

    results = ordered_map(work, range(2), 2)
    next(results)
    assert is_inside.wait(60)
    results.close()
    assert finished == []


def test_no_threads_is_an_error_and_not_a_hang():
    with pytest.raises(ValueError, match="at least 1"):
        next(ordered_map(int, [1], 0))


def test_closing_waits_for_long_work_but_not_for_a_silent_source():
    is_working, never, finished = threading.Event(), threading.Event(), []

    def items():
        yield from (0, 1)
        never.wait()

    def work(item):
        if item:
            is_working.set()
            never.wait(1.5)
            finished.append(item)

    results = ordered_map(work, items(), 2)
    next(results)
    assert is_working.wait(60)
    results.close()
    assert finished == [1]
    never.set()


def test_an_error_meanwhile_is_raised_in_the_order():
    has_failed = threading.Event()

    def items():
        assert has_failed.wait(30)
        yield from itertools.count()  # or they might end before the failed thread gets its turn

    def fail():
        has_failed.set()
        raise MemoryError

    with pytest.raises(MemoryError):
        list(ordered_map(int, items(), 2, meanwhile=fail))


def test_a_task_gives_its_result_or_its_error():
    assert start_task(lambda: 7).result() == 7
    with pytest.raises(ZeroDivisionError):
        start_task(lambda: 1 / 0).result()


def test_an_idle_thread_is_used_again():
    assert start_task(threading.get_ident).result() == start_task(threading.get_ident).result()


def test_the_configuration_travels_with_the_work_and_does_not_stay_on_the_thread():
    with configured(scan_bytes=5):
        assert list(ordered_map(lambda _: start_task(config).result().scan_bytes, range(3), 2)) == [5, 5, 5]
    assert start_task(config).result() == Config()


def test_a_queue_keeps_its_order_and_drops_what_is_cancelled():
    tasks, done, has_begun, may_end = TaskQueue(), [], threading.Event(), threading.Event()
    for number in range(50):
        tasks.submit(done.append, number)
    tasks.submit(lambda: has_begun.set() or may_end.wait(60))
    dropped = tasks.submit(done.append, "dropped")
    assert has_begun.wait(60)
    start_task(lambda: dropped.wait(60) and may_end.set())
    tasks.finish(cancel=True)
    assert done == list(range(50))
    with pytest.raises(Stopped):
        dropped.result()
