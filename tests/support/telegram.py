"""The part of Telegram's Bot API that the plugin uses, with the limits that its docs state."""

import json
from itertools import count

from tests.support.services import Service

TOKEN = "123456:dummy-telegram-token"
CHAT = "-1001"
FORMER_CHAT = "-42"
"""The group that became the supergroup `CHAT`."""
BOT = {"id": 123456, "is_bot": True, "first_name": "archon"}


def _error(status, description, **more):
    return status, {}, {"ok": False, "error_code": status, "description": description, **more}


def _person(user_id):
    return {"id": user_id, "is_bot": False, "first_name": f"Person {user_id}"}


class Telegram(Service):
    def __init__(self):
        super().__init__()
        self.environment = {"TELEGRAM_API_URL": self.url, "TELEGRAM_BOT_TOKEN": TOKEN}
        self.messages = {}
        self.flood_waits = []
        """Each `sendMessage` is refused with the next of these, until none is left."""
        self.has_webhook = False
        self.presses_are_old = False
        self._updates = []
        self._ids = count(1)

    def buttons(self, message_id):
        rows = self.messages[message_id].get("reply_markup", {}).get("inline_keyboard", [])
        return {button["text"]: button["callback_data"] for row in rows for button in row}

    def press(self, message_id, label, user=7, data=None):
        query = {
            "id": str(next(self._ids)),
            "from": _person(user),
            "chat_instance": "1",
            "message": self.messages[message_id],
            "data": data or self.buttons(message_id)[label],
        }
        self._queue(callback_query=query)

    def reply(self, message_id, text, user=7):
        message = self._message(_person(user), text)
        self._queue(message=message | {"reply_to_message": self.messages[message_id]})

    def _queue(self, **update):
        with self.changed:
            self._updates.append({"update_id": next(self._ids), **update})
            self.changed.notify_all()

    def _message(self, author, text):
        chat = {"id": int(CHAT), "type": "supergroup"}
        number = next(self._ids)
        return {"message_id": number, "date": 1, "chat": chat, "from": author, "text": text}

    def respond(self, path, headers, body):
        token, _, method = path.removeprefix("/bot").partition("/")
        params = json.loads(body)
        if token != TOKEN:
            return _error(401, "Unauthorized")
        if method == "getUpdates" and self.has_webhook:
            return _error(409, "Conflict: can't use getUpdates method while webhook is active")
        if method == "getUpdates":
            return 200, {}, {"ok": True, "result": self._poll(params)}
        if refusal := self._objection(method, params):
            self.record("refused", refusal[2])
            return refusal
        result = {"getMe": BOT, "answerCallbackQuery": True}.get(method)
        if result is None:
            known = self.messages.get(params.get("message_id"))
            result = dict(known or self._message(BOT, ""))
            result.pop("reply_markup", None)
            result |= {key: params[key] for key in ("text", "reply_markup") if key in params}
            params["message_id"] = result["message_id"]
            self.messages[result["message_id"]] = result
        self.record(method, params)
        return 200, {}, {"ok": True, "result": result}

    def _poll(self, params):
        def unconfirmed():
            self._updates = [u for u in self._updates if u["update_id"] >= params["offset"]]
            return self._updates

        with self.changed:
            self.changed.wait_for(lambda: unconfirmed() or self.closing, params["timeout"])
            return self._updates[:100]

    def _objection(self, method, params):
        rows = params.get("reply_markup", {}).get("inline_keyboard", [])
        buttons = [button for row in rows for button in row]
        limit = 200 if method == "answerCallbackQuery" else 4096
        if method == "sendMessage" and self.flood_waits:
            wait = self.flood_waits.pop(0)
            reason = f"Too Many Requests: retry after {wait}"
            return _error(429, reason, parameters={"retry_after": wait})
        if method == "answerCallbackQuery" and self.presses_are_old:
            return _error(400, "Bad Request: query is too old")
        if params.get("chat_id") == FORMER_CHAT:
            moved = {"migrate_to_chat_id": int(CHAT)}
            return _error(400, "Bad Request: upgraded to a supergroup chat", parameters=moved)
        if str(params.get("chat_id", CHAT)) != CHAT:
            return _error(400, "Bad Request: chat not found")
        if not 0 < len(params.get("text", " ").encode("utf-16-le")) // 2 <= limit:
            return _error(400, "Bad Request: message is too long")
        if len(buttons) > 100 or any(len(b["callback_data"].encode()) > 64 for b in buttons):
            return _error(400, "Bad Request: BUTTON_DATA_INVALID")
        return None
