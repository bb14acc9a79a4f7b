from tests.support.gitea import USER, running_gitea
from tests.support.site import until
from tests.support.triggers import define, status


def test_a_real_giteas_pages_and_feeds_are_polled_with_nothing_missed(site):
    with running_gitea(site.folder / "gitea") as gitea:
        token = {"name": "poll", "scopes": ["all"]}
        token = gitea.api.post(f"/users/{USER}/tokens", json=token).raise_for_status().json()
        key = site.write("key", token["sha1"])
        gitea.create_repository("shop")
        gitea.api.headers["Authorization"], gitea.api.auth = f"token {token['sha1']}", None

        def open_issues(numbers):
            for n in numbers:
                issue = {"title": f"Order <{n}> & more"}
                gitea.api.post(f"/repos/{USER}/shop/issues", json=issue).raise_for_status()

        def fired(name):
            path = site.project / name
            return path.read_text().splitlines() if path.exists() else []

        open_issues(range(1, 5))
        daemon, base = site.serve(), f"http://127.0.0.1:{gitea.port}"
        issues = ["--items", "", "--id", "/id", "--map", "n=/number"]
        feed = ["--format", "feed", "--map", "n=/link"]
        polls = {
            "api": (f"{base}/api/v1/repos/{USER}/shop/issues?limit=3", issues),
            "rss": (f"{base}/{USER}/shop.rss", feed),
            "atom": (f"{base}/{USER}/shop.atom", feed),
        }
        for name, (url, options) in polls.items():
            options = [*options, "--url", url, "--every", "2s", "--credential-file", key]
            define(site, name, *options, run=f'echo "${{INPUTS_N##*/}}" >> {name}')
        until(lambda: site.sql("SELECT count(seen) FROM triggers") == [(3,)])
        daemon.kill()
        open_issues(range(5, 12))
        site.serve()
        until(lambda: all(len(fired(name)) >= 7 for name in polls))
        for name in polls:
            assert fired(name) == [str(n) for n in range(5, 12)], name
            assert status(site, name)["status"] == "active"
