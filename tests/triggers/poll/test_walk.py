from hypothesis import given, settings
from hypothesis import strategies as st

from archond.model.signal import Signal
from archond.triggers.poll import Poll
from archond.triggers.poll.results import Item
from archond.triggers.poll.walk import BASELINE_PAGES, MAX_PAGES, REPEATS_IN_A_LOOP, Walk


class Poller:
    """Looks at lists of ids as the loop does. Those in `unwanted` fail the rules."""

    def __init__(self, first, *, size=3, unwanted=(), **keys):
        keys = keys if "format" in keys else {"items": "", "id": ""} | keys
        self.poll = Poll(name="p", binding="b", every="1s", url="http://list.example", **keys)
        self.size, self.unwanted, self.recorded, self.memory = size, set(unwanted), set(), None
        assert self.look(first, "baseline") == []

    def look(self, ids, look="later"):
        self.walk = Walk(self.poll, look, self.memory)
        items = [
            Item(str(n), None if n in self.unwanted else Signal("s", str(n), "", "matched"))
            for n in ids
        ]
        while True:
            page, items = items[: self.size], items[self.size :]
            if not self.walk.add(page, {i.id for i in page} & self.recorded, has_next=bool(items)):
                break
        self.found = found = self.walk.findings()
        self.recorded |= {signal.delivery_id for signal in found.old + found.new}
        self.memory = found.memory
        return [int(signal.delivery_id) for signal in found.new]


def newest_first(last, first=1):
    return list(range(last, first - 1, -1))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.data())
def test_each_new_item_fires_once_in_order_whatever_is_deleted_pinned_or_unwanted(data):
    numbers = st.integers
    size, last = data.draw(numbers(2, 6)), data.draw(numbers(0, 80))
    pinned = data.draw(st.sampled_from([[], [10**6]]))
    unwanted = data.draw(st.sets(numbers(1, 150), max_size=60))
    ids = newest_first(last)
    poller = Poller(pinned + ids, size=size, unwanted=unwanted)
    for _ in range(4):
        deleted = data.draw(st.sets(numbers(last - 8, last), max_size=4))
        added = newest_first(last + data.draw(numbers(0, 15)), last + 1)
        ids, last = added + [n for n in ids if n not in deleted], last + len(added)
        assert poller.look(pinned + ids) == [n for n in reversed(added) if n not in unwanted]
        assert poller.found.gap is None
        assert (poller.look(pinned + ids), poller.walk.pages) == ([], 1)


def test_old_items_beyond_the_baseline_do_not_fire_as_they_move_up():
    poller = Poller(newest_first(60))
    assert poller.walk.pages == BASELINE_PAGES
    assert poller.look([61, *newest_first(31)]) == [61]
    assert poller.look(newest_first(20)) == []


def test_an_item_that_comes_to_pass_its_rules_fires():
    poller = Poller(newest_first(5), unwanted=[4])
    poller.unwanted.clear()
    assert poller.look(newest_first(5)) == [4]


def test_with_new_items_anywhere_every_page_is_read():
    poller = Poller([5, 9, 2, 7, 1], new_items="anywhere")
    assert poller.look([5, 9, 2, 7, 8, 1, 3]) == [8, 3]


def test_too_many_pages_and_pages_that_repeat_leave_a_gap():
    poller = Poller([3, 2, 1])
    assert len(poller.look(newest_first(1000))) == 3 * MAX_PAGES
    assert "at most 100 pages" in poller.found.gap
    assert poller.look([2003, 2002, 2001] * 50) == [2001, 2002, 2003]
    assert (poller.walk.pages, "loop" in poller.found.gap) == (1 + REPEATS_IN_A_LOOP, True)


def test_a_window_with_no_known_item_is_a_gap_unless_it_may_be_a_queue():
    def after(first, second, **keys):
        poller = Poller(first, **keys)
        poller.look(second)
        return bool(poller.found.gap), bool(poller.found.doubt)

    assert after([3, 2, 1], [9, 8, 7], format="feed") == (True, False)
    assert after([3, 2, 1], [9, 8, 7], new_items="first") == (True, False)
    assert after([3, 2, 1], [9, 8, 7]) == (False, True)
    assert after([3, 2, 1], [9, 8]) == after([], [9, 8, 7], format="feed") == (False, False)
    assert after([3, 2, 1], [9, 8, 7], format="feed", new_items="anywhere") == (False, False)
