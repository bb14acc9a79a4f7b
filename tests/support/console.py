"""A running console, with the clients that reach it: a script and a signed-in person."""

import json

import httpx

from tests.support.site import until

RUNS = "/api/workflows/runs"
GATE = """
    mutates_checkout: false
    nodes:
      - {id: ask, approval: {message: Ship it?}}
      - {id: ship, depends_on: [ask], bash: echo shipped}
"""


class Console:
    def __init__(self, site, prefix=""):
        self.site = site
        self.daemon = site.serve()
        self.url = self.daemon.address("console") + prefix
        self.stranger = self.client()
        self.admin = self.with_token("admin")

    def client(self, **headers):
        """Header names are written with underscores."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False
        )

    def with_token(self, name, *options):
        secret = self.site.json("token", "create", name, *options)["secret"]
        return self.client(Authorization=f"Bearer {secret}")

    def member(self, name):
        user_id = self.site.json("user", "add", name)["id"]
        return user_id, self.with_token(name, "--user", user_id)

    def link(self, *options):
        return self.site.json("open", *options)["url"]

    def signed_in(self, *options):
        client = self.client()
        assert client.post("/sign-in", data={"link": self.link(*options)}).status_code == 303
        return client

    def start(self, name, body=None, **request):
        if body:
            self.site.workflow(name, body)
        request = {"cwd": str(self.site.project)} | request
        answer = self.admin.post(f"/api/workflows/{name}/run", json=request)
        assert answer.status_code == 200, answer.text
        return answer.json()["runId"]

    def run(self, run_id):
        return self.admin.get(f"{RUNS}/{run_id}").json()["run"]

    def wait_for(self, run_id, status):
        until(lambda: self.site.status_of(run_id) == status, what=f"{run_id} to be {status}")
        return self.run(run_id)

    def paused(self, name="gate", body=GATE, **request):
        return self.wait_for(self.start(name, body, **request), "paused")


def events_of(response):
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
