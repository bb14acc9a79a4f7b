from concurrent.futures import ThreadPoolExecutor

from tests.support.triggers import status


def test_a_rejection_counts_once_however_many_prepare_it(any_site):
    site = any_site
    workflow = site.workflow("gone", "nodes: [{id: only, bash: 'true'}]")
    site.archon(
        *("trigger", "set", "job", "--workflow", "gone", "--every", "1d", "--overlap", "queue"),
        "--enable",
    )
    workflow.unlink()
    daemon = site.serve(host=None)
    with ThreadPoolExecutor() as pool:
        said = list(pool.map(lambda _: site.fails("trigger", "fire", "job"), range(5)))

    assert all("launch_preparation_failed" in each for each in said)
    assert site.sql("SELECT failed_runs FROM triggers") == [(5,)]
    assert status(site, "job")["status"] != "active"
    daemon.stop()
    assert len(daemon.events("request_rejected")) == 5
