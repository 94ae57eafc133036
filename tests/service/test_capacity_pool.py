from contextlib import ExitStack

import pytest

from service.admission.capacity_pool import CapacityPool
from service.errors import UnavailableError


def test_one_account_cannot_exhaust_the_pool():
    pool = CapacityPool(100)
    with ExitStack() as leases:

        def acquire_slot(account_id):
            leases.enter_context(pool.lease(account_id)).acquire(1)

        for account_id in ["flood"] * 80:
            acquire_slot(account_id)
        with pytest.raises(UnavailableError):
            acquire_slot("flood")
        for index in range(20):
            acquire_slot(str(index))
        with pytest.raises(UnavailableError):
            acquire_slot("late")
    assert pool.used == 0
