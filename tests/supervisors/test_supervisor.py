import trio

from supervisors.supervisor import LONGEST_WAIT, Branch, Supervisor, Worker


async def started(nursery, branch):
    failures = []
    root = Supervisor(branch, lambda *failure: failures.append(failure))
    await nursery.start(root.run)
    return root, failures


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
    assert root.below("inner").children[0].last_error == "ValueError: no luck"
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
                await trio.sleep_forever()
            finally:
                with trio.CancelScope(shield=True):
                    await trio.sleep(seconds)
                stopped.append(name)

        return Worker(name, run)

    async with trio.open_nursery() as nursery:
        await started(nursery, Branch("root", [slow_to_stop("first", 1), slow_to_stop("last", 5)]))
        await trio.sleep(1)
        nursery.cancel_scope.cancel()
    assert stopped == ["last", "first"]


async def test_managed_children_outlive_their_manager_and_may_be_temporary(nursery, autojump_clock):
    async def fail():
        raise OSError

    async def manager(crew):
        if not crew.names():
            crew.start("long", trio.sleep_forever)
            crew.start("once", fail, restart=False)
            raise OSError

    root, failures = await started(nursery, Branch("root", manager=manager))
    await trio.sleep(60)
    assert root.names() == {"long"}
    assert sorted((name, wait) for name, _, wait in failures) == [("manager", 0.1), ("once", None)]
    await root.stop("long")
    assert root.children == []
