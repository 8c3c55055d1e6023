"""The timer thread that the periodic jobs share."""

import queue
import threading

from afterword.agent.jobs.periodic import PeriodicWorker


def test_a_job_that_failed_runs_again():
    runs = threading.Semaphore(0)

    def job():
        runs.release()
        raise OSError

    worker = PeriodicWorker("test", job, delay=0, interval=0.001)
    try:
        assert runs.acquire(timeout=30) and runs.acquire(timeout=30)
    finally:
        worker.stop()


def test_wake_runs_the_job_early_and_stop_ends_the_thread_without_a_run():
    runs = queue.SimpleQueue()
    worker = PeriodicWorker(
        "test", lambda: runs.put(threading.current_thread()), delay=600, interval=600
    )
    worker.wake()
    thread = runs.get(timeout=30)
    worker.stop()
    thread.join(30)
    assert not thread.is_alive() and runs.empty()
