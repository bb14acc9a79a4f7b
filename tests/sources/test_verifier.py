import time

import pytest
import stripe
from hypothesis import given, settings
from hypothesis import strategies as st
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook

from archond.errors import ConfigError
from archond.sources.interface import Delivery
from archond.sources.schemes import SCHEMES
from archond.sources.verifier import Refused, as_sent, check_secrets, delivery_id, sign, verify
from tests.support.sources import GITHUB_SECRET, STANDARD_SECRET

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
secrets = st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=1)

SENT_AT = 1614265330
STANDARD = {"webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek", "webhook-timestamp": str(SENT_AT)}
STANDARD_BODY = b'{"test": 2432232314}'
V1 = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
V1A = "v1a,hnO3f9T8Ytu9HwrXslvumlUpqtNVqkhqw/enGzPCXe5BdqzCInXqYXFymVJaA7AZdpXwVLPo3mNl8EM+m7TBAg=="
PUBLIC_KEY = "whpk_1SiA4o9hyqTCpIqC5V9HUakiiaeACeqfZTInDBbOir4="
SLACK_BODY = (
    b"token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V"
    b"&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text="
    b"&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554"
    b"%2F96rGlfmibIGlgcZRskXaIFfN&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c"
)
GITHUB_SIGNATURE = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
SLACK_SIGNATURE = "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503"

PUBLISHED = {
    "github": (GITHUB_SECRET, {"x-hub-signature-256": GITHUB_SIGNATURE}, b"Hello, World!", 0),
    "standard-webhooks": (
        STANDARD_SECRET,
        STANDARD | {"webhook-signature": V1},
        STANDARD_BODY,
        SENT_AT,
    ),
    "standard-webhooks:v1a": (
        PUBLIC_KEY,
        STANDARD | {"webhook-signature": V1A},
        STANDARD_BODY,
        SENT_AT,
    ),
    "standard-webhooks:svix": (
        STANDARD_SECRET,
        {"svix-id": STANDARD["webhook-id"], "svix-timestamp": str(SENT_AT), "svix-signature": V1},
        STANDARD_BODY,
        SENT_AT,
    ),
    "slack": (
        "8f742231b10e8888abcd99yyyzzz85a5",
        {"x-slack-request-timestamp": "1531420618", "x-slack-signature": SLACK_SIGNATURE},
        SLACK_BODY,
        1531420618,
    ),
}


def refusal(auth, keys, headers, body, now):
    try:
        verify(SCHEMES[auth], keys, Delivery(headers, body), now)
    except Refused as refused:
        assert str(refused) == "Unauthenticated"
        return refused.cause
    return None


@pytest.mark.parametrize("vector", PUBLISHED)
def test_a_published_vector_verifies_and_no_other_body_does(vector):
    secret, headers, body, now = PUBLISHED[vector]
    auth = vector.partition(":")[0]
    assert refusal(auth, [secret], headers, body, now) is None
    assert refusal(auth, [secret], headers, body + b" ", now) == "wrong_signature"


@pytest.mark.parametrize(
    ("change", "now", "cause"),
    [
        ({}, SENT_AT + 300, None),
        ({}, SENT_AT - 300, None),
        ({}, SENT_AT + 301, "stale_timestamp"),
        ({}, SENT_AT - 301, "stale_timestamp"),
        ({"webhook-signature": f"v1,!! v2,x junk v1,AAAA {V1}"}, SENT_AT, None),
        ({"webhook-signature": V1.replace("v1", "v2")}, SENT_AT, "wrong_signature"),
        ({"webhook-signature": "v1,"}, SENT_AT, "wrong_signature"),
        ({"webhook-signature": ""}, SENT_AT, "missing_signature"),
        ({"webhook-id": ""}, SENT_AT, "missing_id"),
        ({"webhook-id": "other"}, SENT_AT, "wrong_signature"),
        ({"webhook-timestamp": f"{SENT_AT}.0"}, SENT_AT, "bad_timestamp"),
        ({"webhook-timestamp": "\xb2"}, SENT_AT, "bad_timestamp"),
        ({"webhook-timestamp": "9" * 5000}, SENT_AT, "bad_timestamp"),
    ],
)
def test_standard_webhooks_headers(change, now, cause):
    headers = STANDARD | {"webhook-signature": V1} | change
    assert refusal("standard-webhooks", [STANDARD_SECRET], headers, STANDARD_BODY, now) == cause


def test_a_public_key_is_never_used_as_a_shared_secret():
    scheme = SCHEMES["standard-webhooks"]
    headers = sign(scheme, PUBLIC_KEY.replace("whpk_", "whsec_"), b"{}", "id", SENT_AT)
    assert refusal("standard-webhooks", [PUBLIC_KEY], headers, b"{}", SENT_AT) == "wrong_signature"


@pytest.mark.parametrize("secret", ["whsec_", "cGxhaW4=", "whsec_not base64", "whpk_AAAA"])
def test_an_unusable_key_is_refused_without_being_shown(secret):
    with pytest.raises(ConfigError, match=r"^The secret is not a Standard Webhooks key"):
        check_secrets(SCHEMES["standard-webhooks"], [secret])


@pytest.mark.parametrize("auth", SCHEMES)
def test_any_of_several_secrets_may_have_signed(auth):
    sent = as_sent(SCHEMES[auth], STANDARD_SECRET, Delivery({}, b"{}"), "id", SENT_AT)
    verify(SCHEMES[auth], ["whsec_b2xk", STANDARD_SECRET], sent, SENT_AT)
    with pytest.raises(Refused) as refused:
        verify(SCHEMES[auth], ["whsec_b2xk"], sent, SENT_AT)
    assert refused.value.cause == "wrong_signature"


@pytest.mark.parametrize("auth", SCHEMES)
@quick
@given(junk=st.text(st.characters(max_codepoint=255)))
def test_a_garbled_header_is_only_ever_refused(auth, junk):
    scheme = SCHEMES[auth]
    headers = sign(scheme, STANDARD_SECRET, b"{}", "id", SENT_AT)
    headers[scheme.header] = scheme.prefix + junk
    assert refusal(auth, [STANDARD_SECRET], headers, b"{}", SENT_AT) is not None


def test_only_gitea_may_sign_the_json_inside_a_form():
    body = b"payload=%7B%22ref%22%3A%22refs%2Fheads%2Fmain%22%7D"
    form = {"content-type": "application/x-www-form-urlencoded"}
    for auth, cause in [("gitea", None), ("forgejo", None), ("github", "wrong_signature")]:
        headers = form | sign(SCHEMES[auth], "key", b'{"ref":"refs/heads/main"}', "id", 0)
        assert refusal(auth, ["key"], headers, body, 0) == cause


def test_shopify_signs_in_base64():
    headers = {"x-shopify-hmac-sha256": "lalBi3BU2bMLOijquraH/nyt4Sd8a214GQVckm6EFsE="}
    assert refusal("shopify", ["test-secret"], headers, b'{"id":9007199254740993}', 0) is None


@quick
@given(body=st.text(), secret=secrets)
def test_stripes_sdk_agrees(body, secret):
    now, secret = int(time.time()), f"whsec_{secret}"
    ours = sign(SCHEMES["stripe"], secret, body.encode(), "", now)["stripe-signature"]
    assert stripe.WebhookSignature.verify_header(body, ours, secret, 300)
    theirs = stripe.WebhookSignature._compute_signature(f"{now}.{body}", secret)
    for header, cause in [
        (f"t={now},v1={'0' * 64},v1={theirs},v0=junk", None),
        (f"t={now},v0={theirs}", "wrong_signature"),
        (f"t={now + 1},v1={theirs}", "wrong_signature"),
    ]:
        assert (
            refusal("stripe", [secret], {"stripe-signature": header}, body.encode(), now) == cause
        )
        if cause:
            with pytest.raises(stripe.SignatureVerificationError):
                stripe.WebhookSignature.verify_header(body, header, secret, 300)


@quick
@given(body=st.text(), secret=secrets, age=st.sampled_from([0, 200, -200, 400, -400]))
def test_slacks_sdk_agrees(body, secret, age):
    now, sdk = time.time(), SignatureVerifier(secret)
    ours = sign(SCHEMES["slack"], secret, body.encode(), "", now - age)
    timestamp = ours["x-slack-request-timestamp"]
    assert ours["x-slack-signature"] == sdk.generate_signature(timestamp=timestamp, body=body)
    accepted = refusal("slack", [secret], ours, body.encode(), now) is None
    assert accepted == sdk.is_valid_request(body, ours) == (abs(age) < 300)


def test_the_standard_webhooks_library_accepts_what_we_sign():
    headers = sign(SCHEMES["standard-webhooks"], STANDARD_SECRET, b'{"a":1}', "id", time.time())
    assert Webhook(STANDARD_SECRET).verify(b'{"a":1}', headers) == {"a": 1}


def test_an_odd_delivery_id_still_tells_deliveries_apart():
    ids = [delivery_id(sent) for sent in ("x" * 300, "x" * 301, "a\x00", "a\x1b", "a")]
    assert len(set(ids)) == 5
    assert all(each.isprintable() and len(each) < 100 for each in ids)
    assert delivery_id("") is None
