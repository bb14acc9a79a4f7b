import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archond.model.signal import Signal
from archond.triggers.poll import Poll
from archond.triggers.poll.memory import SWEEP_SECONDS
from archond.triggers.poll.results import Item, ItemPage
from archond.triggers.poll.walk import DEEP_PAGES, MAX_PAGES, REPEATS_IN_A_LOOP, Walk


class Poller:
    """Looks at lists of ids as the loop does. Those in `unwanted` fail the rules."""

    def __init__(self, first, *, size=3, unwanted=(), times=None, **keys):
        keys = keys if "format" in keys else {"items": "", "id": ""} | keys
        self.poll = Poll(name="p", binding="b", every="1s", url="http://list.example", **keys)
        self.size, self.unwanted, self.recorded, self.memory = size, set(unwanted), set(), None
        self.now, self.times = 2e9, times
        assert self.look(first, "baseline") == []

    def look(self, ids, look="later"):
        self.walk = Walk(self.poll, look, self.memory, self.now)
        items = [
            Item(
                str(n),
                None if n in self.unwanted else Signal("s", str(n), "", "matched"),
                times={"/at": self.times[n]} if self.times else {},
            )
            for n in ids
        ]
        while True:
            page, items = items[: self.size], items[self.size :]
            dates = [i.id.zfill(9) for i in page if self.poll.format == "feed"]
            if dates:  # As its parser gives it.
                page.sort(key=lambda item: -int(item.id))
            read = ItemPage(page, None, span=(min(dates), max(dates)) if dates else None)
            if not self.walk.add(read, {i.id for i in page} & self.recorded, has_next=bool(items)):
                break
        self.found = found = self.walk.findings()
        self.recorded |= {signal.delivery_id for signal in found.old + found.new}
        self.memory = found.memory
        return [{str(n): n for n in ids}[signal.delivery_id] for signal in found.new]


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
        assert poller.look(pinned + ids) == []
        assert poller.walk.pages == 1 or len(ids) < 4


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.data(), st.randoms(use_true_random=False), st.booleans())
def test_in_any_order_at_all_each_new_item_has_fired_once_by_the_next_day(data, random, named):
    ids = data.draw(st.lists(st.integers(0, 999), unique=True, min_size=2, max_size=28))
    ids = [f"n{n}" for n in ids] if named else ids
    listed, to_come = ids[: len(ids) // 2], ids[len(ids) // 2 :]
    poller, fired = Poller(listed), []
    for each in to_come:
        listed.insert(random.randint(0, len(listed)), each)
        fired += poller.look(listed)
    poller.now += SWEEP_SECONDS
    assert sorted(fired + poller.look(listed)) == sorted(to_come)


@pytest.mark.parametrize(
    ("first", "second", "new"),
    [
        ("qwertyu", "qwertyuioa", "ioa"),
        ("abcdefg", "abcdefghz", "hz"),
        ("zyxwvu", "zyxwvuc", "c"),
        ([7, 6, 5, 4, 3, 2, 1], [3, 2, 1, 9, 8, 7, 6, 5, 4], [8, 9]),
        ([8, 6, 4, 2, 9, 7, 5, 3], [8, 6, 4, 2, 10, 9, 7, 5, 3], [10]),
    ],
    ids=["oldest first", "by name", "backwards by name", "by change", "in groups"],
)
def test_a_list_that_is_not_newest_first_shows_its_new_items_at_the_next_look(first, second, new):
    assert Poller(list(first)).look(list(second)) == list(new)


def test_times_show_the_order_and_how_far_the_changes_go():
    ids = [f"c{n * 37 % 101}" for n in range(100)]
    times = {each: 1000 - place for place, each in enumerate(ids)}
    poller = Poller(ids, times=times)
    assert (poller.walk.pages, poller.look(ids), poller.walk.pages) == (34, [], 1)

    times |= {"merge": 1001, "merged": 990.5}
    ids = sorted(times, key=times.get, reverse=True)
    assert (poller.look(ids), poller.walk.pages) == (["merged", "merge"], DEEP_PAGES)

    times |= {"buried": 1002} | {each: 2000 - place for place, each in enumerate(ids[:30])}
    ids = sorted(times, key=times.get, reverse=True)
    assert poller.look(ids) == ["buried"]
    assert (poller.look(ids), poller.walk.pages) == ([], 1)


def test_a_list_is_trusted_once_new_items_came_on_top_and_never_again_if_it_hid_one():
    poller = Poller(list("qwertyu"))
    assert (poller.look(list("qwertyu")), poller.walk.pages) == ([], 3)
    assert poller.look(list("mkqwertyu")) == ["k", "m"]
    assert (poller.look(list("mkqwertyua")), poller.walk.pages) == ([], 1)
    poller.now += SWEEP_SECONDS
    assert poller.look(list("mkqwertyua")) == ["a"]
    assert poller.look(list("nmkqwertyua")) == ["n"]
    assert poller.look(list("nmkqwertyuab")) == ["b"]


def test_old_items_beyond_the_baseline_do_not_fire_as_they_move_up():
    poller = Poller(newest_first(600))
    assert (poller.walk.pages, poller.walk.cut_short) == (MAX_PAGES, None)
    assert poller.look([601, *newest_first(301)]) == [601]
    assert poller.look(newest_first(290)) == []


def test_old_items_do_not_fire_as_they_enter_a_list_that_its_server_cuts_off():
    poller = Poller(newest_first(100, 41))
    poller.now += SWEEP_SECONDS
    assert poller.look(newest_first(95, 36)) == []


@pytest.mark.parametrize("keys", [{}, {"format": "feed"}], ids=["list", "feed"])
def test_an_item_that_is_added_far_down_fires_within_a_day(keys):
    poller = Poller([n for n in newest_first(200) if n != 20], **keys)
    assert (poller.look(newest_first(200)), poller.walk.pages) == ([], 1)
    poller.now += SWEEP_SECONDS
    assert (poller.look(newest_first(200)), poller.found.gap) == ([20], None)


@pytest.mark.parametrize("at_first", [2, 3, 40])
def test_a_feed_whose_pages_have_the_oldest_first_is_read_to_its_end(at_first):
    poller = Poller(list(range(at_first)), format="feed")
    for last in (at_first, at_first + 5):
        assert poller.look(list(range(last + 5))) == list(range(last, last + 5))
        assert not poller.found.shows_news_on_top


def test_what_looks_at_one_page_missed_long_ago_does_not_fire():
    poller = Poller([3, 2, 1])
    poller.recorded, poller.memory = poller.recorded | {"12", "11", "10"}, None
    assert poller.look(newest_first(16)) == [13, 14, 15, 16]
    poller.now += SWEEP_SECONDS
    assert poller.look(newest_first(16)) == []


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
    assert after([4, 3, 2, 1], [9, 8, 7, 6], size=4) == (True, False)
    assert after([3, 2, 1], [9, 8]) == after([], [9, 8, 7], format="feed") == (False, False)
    assert after([3, 2, 1], [9, 8, 7], format="feed", new_items="anywhere") == (False, False)
