def test_smoke(any_site):
    site = any_site
    site.workflow(
        "hello",
        """
        inputs: {who: {}}
        nodes:
          - id: a
            bash: echo "hi $INPUTS_WHO"
        """,
    )
    print(site.archon("workflow", "run", "hello", "--input", "who=x"))
    d = site.fire("hello")
    print(site.wait_for(d["runId"], "completed"))
    site.source(site.binding("hello", inputMapping={"who": "/w"}))
    daemon = site.serve()
    assert daemon.deliver({"w": 1}).status_code == 200
    site.wait_for_runs(3)
    print(site.fire("hello"))
    site.wait_for_runs(4)
    print(site.archon("status").stdout, site.archon("workflow", "runs").stdout)
    assert daemon.stop() == 0
    print(daemon.log_path.read_text())
