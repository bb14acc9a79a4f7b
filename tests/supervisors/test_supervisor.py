import trio

from supervisors.supervisor import (
    LONGEST_WAIT,
    READY_WITHIN,
    Branch,
    ManagedBranch,
    Supervisor,
    Worker,
)


async def started(nursery, branch):
    failures = []
    await nursery.start(Supervisor(branch, lambda *failure: failures.append(failure)).run)
    return branch, failures


async def ignore_cancellation(seconds):
    try:
        await trio.sleep_forever()
    finally:
        with trio.CancelScope(shield=True):
            await trio.sleep(seconds)


async def test_waits_grow_to_a_cap_and_siblings_are_not_disturbed(nursery, autojump_clock):
    starts = []

    async def steady():
        starts.append("steady")
        await trio.sleep_forever()

    async def broken():
        raise ValueError("no luck")

    tree = Branch("root", [Worker("steady", steady), Branch("inner", [Worker("broken", broken)])])
    root, failures = await started(nursery, tree)
    await trio.sleep(120)

    assert [wait for _, _, wait in failures[:11]] == [0.1 * 2**n for n in range(9)] + [30, 30]
    assert failures[0][0] == "inner/broken"
    assert root.find("inner/broken").last_error == "ValueError: no luck"
    assert starts == ["steady"]


async def test_a_child_that_lasted_gets_a_short_wait_again(nursery, autojump_clock):
    lives = iter([0, 0, LONGEST_WAIT + 1])

    async def flaky():
        await trio.sleep(next(lives, 1000))
        raise OSError

    _, failures = await started(nursery, Branch("root", [Worker("flaky", flaky)]))
    await trio.sleep(100)
    assert [wait for _, _, wait in failures] == [0.1, 0.2, 0.1]


async def test_children_stop_in_reverse_and_may_use_those_before_them(autojump_clock):
    stopped = []

    def slow_to_stop(name, seconds):
        async def run():
            try:
                await ignore_cancellation(seconds)
            finally:
                stopped.append(name)

        return Worker(name, run, stop_within=10)

    async with trio.open_nursery() as nursery:
        await started(nursery, Branch("root", [slow_to_stop("first", 1), slow_to_stop("last", 5)]))
        await trio.sleep(1)
        nursery.cancel_scope.cancel()
    assert stopped == ["last", "first"]


async def test_a_child_starts_once_the_one_before_is_ready_or_past_waiting_for(
    nursery, autojump_clock
):
    starts = {}

    def worker(name, seconds, *, fails=False):
        async def run(task_status):
            starts.setdefault(name, trio.current_time())
            await trio.sleep(seconds)
            if fails:
                raise OSError
            task_status.started()
            await trio.sleep_forever()

        return Worker(name, run, says_ready=True)

    inner = Branch("inner", [worker("failing", 1, fails=True), worker("hung", 1000)])
    await started(nursery, Branch("root", [worker("slow", 2), inner, worker("last", 0)]))
    assert starts == {"slow": 0, "failing": 2, "hung": 3, "last": 3 + READY_WITHIN}


async def test_a_stop_during_the_start_starts_nothing_more(nursery, autojump_clock):
    async def never_ready(task_status):
        await trio.sleep_forever()

    tree = Branch(
        "root", [Worker("slow", never_ready, says_ready=True), Worker("next", trio.sleep_forever)]
    )
    nursery.start_soon(Supervisor(tree, print).run)
    await trio.sleep(1)
    await tree.stop()
    await trio.sleep(60)
    assert tree.children == []


async def test_a_child_that_does_not_stop_is_named_and_holds_up_nobody(nursery, autojump_clock):
    deaf = Worker("deaf", lambda: ignore_cancellation(100), stop_within=3)
    tree = Branch("root", [Worker("first", trio.sleep_forever), Branch("inner", [deaf])])
    failures = []
    supervisor = Supervisor(tree, lambda path, error, _: failures.append((path, str(error))))
    await nursery.start(supervisor.run)

    await tree.stop()
    assert (trio.current_time(), tree.find("first").is_alive) == (3, False)
    assert failures == [("inner/deaf", "Did not stop within 3 s")]
    assert supervisor.left_behind == {deaf}
    await trio.sleep(100)
    assert supervisor.left_behind == set()


async def test_managed_children_outlive_their_manager_and_may_be_temporary(nursery, autojump_clock):
    starts = []

    async def fail():
        raise OSError

    async def long():
        starts.append(trio.current_time())
        await trio.sleep_forever()

    async def manager(children):
        await children.reconcile({"manager": (1, long)})
        if not branch.restarts:
            children.add("once", fail, restart=False)
            raise OSError
        await trio.sleep_forever()

    branch = ManagedBranch("jobs", manager)
    _, failures = await started(nursery, Branch("root", [branch]))
    await trio.sleep(60)
    assert (branch.names(), branch.restarts, starts) == ({"manager"}, 1, [0])
    assert sorted((path, wait) for path, _, wait in failures) == [
        ("jobs", 0.1),
        ("jobs/once", None),
    ]

    await branch.reconcile({})
    assert (branch.children, branch.is_alive) == ([], True)


async def test_reconciling_disturbs_only_what_changed(nursery, autojump_clock):
    events = []

    def wanted(name, definition, lasts=1000):
        async def run():
            events.append(f"+{name}{definition}")
            try:
                await trio.sleep(lasts)
            finally:
                events.append(f"-{name}{definition}")

        return {name: (definition, run)}

    branch = ManagedBranch("jobs")
    await started(nursery, Branch("root", [branch]))
    same = wanted("same", 1) | wanted("finished", 1, lasts=0)
    await branch.reconcile(same | wanted("changed", 1) | wanted("gone", 1))
    await trio.sleep(1)
    events.clear()

    await branch.reconcile(same | wanted("changed", 2) | wanted("new", 1))
    await trio.sleep(1)
    assert (set(events[:2]), set(events[2:])) == ({"-changed1", "-gone1"}, {"+changed2", "+new1"})


async def test_a_replacement_waits_for_a_child_that_is_overdue_to_stop(nursery, autojump_clock):
    starts = []

    async def new():
        starts.append(trio.current_time())

    branch = ManagedBranch("jobs", stop_within=2)
    await started(nursery, Branch("root", [branch]))
    await branch.reconcile({"a": (1, lambda: ignore_cancellation(50))})
    await trio.sleep(1)
    await branch.reconcile({"a": (2, trio.sleep_forever)})
    await branch.reconcile({"a": (3, new), "b": (1, new)})
    await trio.sleep(1)
    assert [(child.name, child.running) for child in branch.children] == [("a", False)]
    await trio.sleep(100)
    assert starts == [3, 51]
