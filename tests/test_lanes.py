import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from csam_monai.inferers.lanes import MOST_UNDER_WAY, in_lanes
from tests.support import torch_threads


def threads_seen(_):
    torch.ones(10**5).sum()
    return torch.get_num_threads()


@pytest.mark.parametrize(("threads", "each"), [(1, 1), (2, 1), (3, 3), (4, 2)])
@pytest.mark.parametrize(("outer", "inner"), [(1, 1), (1, 3), (3, 1), (3, 3)])
def test_work_gets_the_same_threads_whatever_runs_beside_it(threads, each, outer, inner):
    with torch_threads(threads), ThreadPoolExecutor(1) as bystander:
        seen = list(in_lanes(lambda _: list(in_lanes(threads_seen, range(inner))), range(outer)))
        assert seen == [[each] * inner] * outer
        assert threads_seen(None) == bystander.submit(threads_seen, None).result() == threads


def test_two_items_run_at_once_also_inside_a_lone_one_and_keep_their_order():
    both = threading.Barrier(2, timeout=60)

    def meet(number):
        both.wait()
        return number

    with torch_threads(2):
        assert list(in_lanes(meet, range(10))) == list(range(10))
        assert list(in_lanes(lambda count: list(in_lanes(meet, range(count))), [4])) == [[0, 1, 2, 3]]


def test_an_error_comes_in_its_turn_and_leaves_no_work_running():
    begun, before = [], threading.active_count()

    def work(number):
        begun.append(number)
        return 1 / (number - 2)

    with torch_threads(2):
        results = in_lanes(work, range(100))
        assert [next(results), next(results)] == [-0.5, -1]
        with pytest.raises(ZeroDivisionError):
            next(results)
    assert len(begun) <= 2 + MOST_UNDER_WAY and threading.active_count() == before
