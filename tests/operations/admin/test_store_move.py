import shutil


def test_everything_moves_and_work_goes_on(quick, gated, postgres):
    site, url = quick, postgres.new_database()
    site.workflow("odd", r"""nodes: [{id: a, bash: 'printf "tab\t\\\\N \uffff0 é\nline"'}]""")
    site.archon("workflow", "run", "odd")
    site.source(site.binding("quick"))
    daemon = site.serve()
    gate = site.fire("gated", resource="other")["requestId"]
    site.wait_for(gate, "paused")
    assert daemon.deliver(delivery_id="once").status_code == 200
    odd, _ = site.wait_for_runs(2)
    before = site.json("workflow", "get", odd, "--verbose")

    assert "DATABASE_URL is not set" in site.fails("store", "move")
    assert "stop the daemon" in site.fails("store", "move", env={"DATABASE_URL": url})
    daemon.stop()
    site.write(site.home / ".env", f"DATABASE_URL={url}\n")
    moved = site.json("store", "move")
    assert (moved["rows"]["runs"], moved["rows"]["deliveries"]) == (3, 1)
    assert [file.name for file in site.home.glob("archond.db*")] == ["archond.db.moved"]
    assert "no SQLite journal" in site.fails("store", "move")

    site.env["DATABASE_URL"] = url
    assert site.json("workflow", "get", odd, "--verbose") == before
    daemon = site.serve()
    assert [daemon.deliver(delivery_id=each).status_code for each in ("once", "new")] == [200, 200]
    site.archon("workflow", "approve", gate)
    assert len(site.wait_for_runs(4)) == 4
    assert site.sql("SELECT count(*) FROM requests WHERE source = 'orders'") == [(2,)]


def test_a_move_that_was_cut_short_is_finished_unless_the_journal_has_changed(quick, postgres):
    site, moving = quick, {"DATABASE_URL": postgres.new_database()}
    site.archon("workflow", "run", "quick")

    def as_if_killed_after_the_copy():
        shutil.move(site.home / "archond.db.moved", site.home / "archond.db")
        site.write(site.home / "store", "sqlite")

    site.archon("store", "move", env=moving)
    as_if_killed_after_the_copy()
    site.archon("store", "move", env=moving)
    as_if_killed_after_the_copy()
    site.archon("workflow", "run", "quick")
    assert "differs" in site.fails("store", "move", env=moving)
    assert len(site.wait_for_runs(2)) == 2


def test_a_database_in_use_is_left_alone(quick, postgres):
    url = postgres.new_database()
    quick.archon("trigger", "whoami", env={"DATABASE_URL": url, "ARCHON_HOME": "other-home"})
    quick.archon("workflow", "run", "quick")
    assert "holds a journal" in quick.fails("store", "move", env={"DATABASE_URL": url})
    assert len(quick.wait_for_runs(1)) == 1
