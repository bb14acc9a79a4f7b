"""A push service (RFC 8030) that checks VAPID tokens (RFC 8292), and browsers that decrypt."""

import json
import os
import re
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode

import http_ece
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.services import Service


def encode(raw):
    return urlsafe_b64encode(raw).decode().rstrip("=")


def decode(text):
    return urlsafe_b64decode(text + "==")


class PushService(Service):
    """Records a push as a call named after its browser, and a refusal as `refused`."""

    def __init__(self, tls=None):
        super().__init__(tls)
        if tls:
            self.url = f"https://localhost:{self.port}"
        self.browsers = {}
        self.refusals = {}
        """What to answer for a browser instead of taking its push: (status, headers, body)."""

    def subscribe(self, browser, server_key):
        """What `PushManager.subscribe` would give for this application server key."""
        key, auth = ec.generate_private_key(ec.SECP256R1()), os.urandom(16)
        self.browsers[browser] = key, auth, server_key
        point = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        return {
            "endpoint": f"{self.url}/push/{browser}",
            "expirationTime": None,
            "keys": {"p256dh": encode(point), "auth": encode(auth)},
        }

    def respond(self, path, headers, body):
        browser = path.removeprefix("/push/")
        if refusal := self.refusals.get(browser) or self._objection(browser, headers, body):
            self.record("refused", {"browser": browser, "status": refusal[0]})
            return refusal
        key, auth, _ = self.browsers[browser]
        payload = json.loads(http_ece.decrypt(body, private_key=key, auth_secret=auth))
        self.record(browser, payload, {**headers, "claims": self._claims(browser, headers)})
        return 201, {"Location": f"{self.url}/message/1"}, b""

    def _objection(self, browser, headers, body):
        if browser not in self.browsers:
            return 410, {}, b""
        if not re.fullmatch(r"[1-9]\d*", headers.get("TTL", "")):
            return 400, {"X-WNS-Error-Description": "Ttl value conflicts"}, b""
        if not re.fullmatch(r"[\w-]{0,32}", headers.get("Topic", "")):
            return 400, {}, {"reason": "BadWebPushTopic"}
        if headers["Content-Encoding"] != "aes128gcm" or len(body) > 4096:
            return 413, {}, {"reason": "PayloadTooLarge"}
        claims = self._claims(browser, headers)
        if not (
            claims
            and claims["aud"] == self.url
            and time.time() < claims["exp"] < time.time() + 24 * 3600
            and re.match("mailto:|https://", claims["sub"])
            and "localhost" not in claims["sub"]
        ):
            return 403, {}, {"reason": "BadJwtToken"}
        return None

    def _claims(self, browser, headers):
        token, key = re.fullmatch(r"vapid t=(\S+),\s*k=(\S+)", headers["Authorization"]).groups()
        signed, _, signature = token.rpartition(".")
        r, s = int.from_bytes(decode(signature)[:32]), int.from_bytes(decode(signature)[32:])
        public = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), decode(key))
        try:
            public.verify(encode_dss_signature(r, s), signed.encode(), ec.ECDSA(hashes.SHA256()))
        except InvalidSignature:
            return None
        header, claims = (json.loads(decode(part)) for part in signed.split("."))
        return claims if key == self.browsers[browser][2] and header["alg"] == "ES256" else None
