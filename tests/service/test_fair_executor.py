import asyncio
import threading
from contextlib import closing
from functools import partial

from service.admission.fair_executor import FairExecutor


def test_jobs_run_round_robin_across_accounts_and_fifo_within_one():
    execution_order, unblocked = [], threading.Event()

    async def submit_jobs(executor):
        jobs = [executor.submit("blocker", unblocked.wait)]
        flood = [("flood", index) for index in range(50)]
        for account_id, index in [*flood, ("a", 0), ("a", 1), ("b", 0)]:
            jobs.append(
                executor.submit(account_id, partial(execution_order.append, f"{account_id}{index}"))
            )
        unblocked.set()
        await asyncio.gather(*jobs)

    with closing(FairExecutor(1)) as executor:
        asyncio.run(submit_jobs(executor))
    remaining_flood = [f"flood{index}" for index in range(2, 50)]
    assert execution_order == ["flood0", "a0", "b0", "flood1", "a1", *remaining_flood]
    assert executor.pending_job_count == 0


def test_blocked_jobs_of_one_account_leave_a_spare_thread():
    unblocked = threading.Event()

    async def submit_jobs(executor):
        blocked_jobs = [executor.submit("slow", unblocked.wait) for _ in range(5)]
        try:
            assert await asyncio.wait_for(executor.submit("other", lambda: "done"), 30) == "done"
        finally:
            unblocked.set()
        assert await asyncio.wait_for(asyncio.gather(*blocked_jobs), 30) == [True] * 5

    with closing(FairExecutor(2, spare_threads=1)) as executor:
        asyncio.run(submit_jobs(executor))
