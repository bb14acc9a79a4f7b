"""From a pause to its notice at a loopback service, and from a button to the next step."""

import statistics
import time

from archond.operations.runs.answers import AnswerRun, answer_run
from tests.benchmarks.latency import STAMP, stamps
from tests.benchmarks.measuring import STORES, report, scratch
from tests.support import slack, telegram
from tests.support.notices import configure, operate, subscribe, wait_for_route
from tests.support.push import PushService

COUNT = 30
WORKFLOW = f"""
nodes:
  - {{id: before, bash: '{STAMP}'}}
  - {{id: ask, depends_on: [before], approval: {{message: Go}}}}
  - {{id: after, depends_on: [ask], bash: '{STAMP}'}}
"""


def through_slack(site, service):
    route = f"slack:{slack.CHANNEL}"
    configure(site, route, variables=service.environment | {"SLACK_ALLOWED_USER_IDS": "U7"})
    site.archon("user", "link", site.user_id, "slack:U7")
    return route, "chat.postMessage", lambda sent: service.press(sent["ts"], "Approve")


def through_telegram(site, service):
    route = f"telegram:{telegram.CHAT}"
    configure(site, route, variables=service.environment | {"TELEGRAM_ALLOWED_USER_IDS": 7})
    site.archon("user", "link", site.user_id, "telegram:7")
    return route, "sendMessage", lambda sent: service.press(sent["message_id"], "Approve")


def through_push(site, service):
    configure(site, webPush={"allowPrivate": ["127.0.0.1"]})
    subscribe(site, service, "phone")

    def approve(sent):
        operate(site, answer_run, AnswerRun(sent["runId"], ["approve"]))

    return "web-push", "phone", approve


def measure(site, service, set_up):
    """The last step before the gate stands for the pause, so its commit is in the figure."""
    site.workflow("gated", WORKFLOW)
    site.source(site.binding("gated"))
    route, call, press = set_up(site, service)
    daemon = site.serve()
    wait_for_route(site, route, state="active")
    notices, buttons = [], []
    for number in range(COUNT):
        daemon.deliver()
        notice = service.wait_for(call, 2 * number + 1)
        notices.append(1000 * (notice.at - stamps(site)[-1]))
        time.sleep(0.05)
        pressed = time.time()
        press(notice.data)
        service.wait_for(call, 2 * number + 2)
        buttons.append(1000 * (stamps(site)[-1] - pressed))
        time.sleep(0.05)
    return notices, buttons


def main():
    ways = {
        "Slack": (slack.Slack, through_slack),
        "Telegram": (telegram.Telegram, through_telegram),
        "Web Push": (PushService, through_push),
    }
    for store in STORES:
        for name, (fake, set_up) in ways.items():
            with fake() as service, scratch(store) as site:
                notices, buttons = measure(site, service, set_up)
            figures = {"pause to notice": statistics.median(notices)}
            if fake is PushService:
                figures["pause to the daemon's first push"] = notices[0]
            else:
                figures["button to next step"] = statistics.median(buttons)
            for what, figure in figures.items():
                target = "" if "first" in what else "< 100"
                report(f"{what}, {name}, {store}", figure, "ms", target=target)
