from concurrent.futures import ThreadPoolExecutor
from time import sleep

from trackmine.workers.pool import WorkerQueue


def test_of_shards_that_wait_together_the_longest_go_first():
    queue, order = WorkerQueue(1), []

    def mine(frames):
        worker = queue.take(frames)
        order.append(frames)
        queue.give_back(worker)

    busy = queue.take(1)
    with ThreadPoolExecutor(3) as threads:
        threads.map(mine, [1000, 3000, 2000])
        sleep(0.5)
        queue.give_back(busy)
    assert order == [3000, 2000, 1000]
