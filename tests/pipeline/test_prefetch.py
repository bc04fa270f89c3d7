from threading import Event

import pytest

from trackmine.prefetch import prefetched


def test_the_next_item_is_made_while_the_last_is_used_and_an_error_comes_in_its_place():
    second_begun = Event()

    def items():
        yield 0
        second_begun.set()
        yield 1
        raise OSError("the third")

    ahead = prefetched(items())
    assert next(ahead) == 0 and second_begun.wait(10)
    assert next(ahead) == 1
    with pytest.raises(OSError, match="the third"):
        next(ahead)
