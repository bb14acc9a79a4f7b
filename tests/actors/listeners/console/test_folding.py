from hypothesis import given
from hypothesis import strategies as st

from actors.listeners.console.folding import fold, shorten


@given(st.lists(st.sampled_from(["\n", "a", "b" * 70, "line\n" * 4]), max_size=30).map("".join))
def test_folding_loses_nothing_and_shows_little(text):
    head, middle, tail = fold(text)
    assert (head + middle + tail).replace("\n", "") == text.replace("\n", "")
    assert len(head + tail) < 600 and (head + tail).count("\n") < 14


def test_shortened_names_keep_what_tells_them_apart():
    regions = ("eu-west-1", "eu-west-2", "us-east-1")
    names = [f"deploy-the-whole-web-site-to-{each}-and-wait-until-it-is-up" for each in regions]
    names += ["deploy-the-whole-web-site-to-it", "clean-up-whatever-the-others-have-left", "end"]
    short = [shorten(name, names, 30) for name in names]
    assert len(set(short)) == len(names) and max(map(len, short)) == 30
    assert short[-2:] == ["clean-up-whatever-the-others-…", "end"]
