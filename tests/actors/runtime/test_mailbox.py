from actors.runtime.mailbox import Changes, Mailbox
from archond.model.changes import RequestArrived, RunChanged, Sweep


async def test_repeats_are_dropped_and_an_overflow_becomes_one_sweep():
    mailbox = Mailbox(size=2)
    for host in "aabcde":
        mailbox.post(RequestArrived(host))
    assert await mailbox.take() == [RequestArrived("a"), RequestArrived("b"), Sweep()]
    assert await mailbox.take(within=0) == []


async def test_a_subscriber_looks_first_and_then_hears_only_its_kinds():
    changes = Changes()
    with changes.subscribe(RequestArrived) as mailbox:
        changes.publish([RunChanged("id", "running"), RequestArrived("a")])
        assert await mailbox.take() == [Sweep(), RequestArrived("a")]
    changes.publish([RequestArrived("b")])
    assert mailbox.is_empty()
