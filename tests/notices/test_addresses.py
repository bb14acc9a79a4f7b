"""The pure check on where a push may go. Nothing here opens a socket."""

from ipaddress import IPv4Address, IPv6Address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archond.errors import Invalid
from archond.notices.addresses import check_addresses, check_endpoint, is_public


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"),
        *("0.0.0.0", "224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1", "fd00::1"),
        *("fec0::1", "ff02::1", "::10.0.0.1", "64:ff9b:1::1"),
    ],
)
def test_a_name_that_leads_to_a_private_address_is_refused(address):
    with pytest.raises(Invalid, match="allowPrivate"):
        check_addresses("push.example.com", ["8.8.8.8", address], [])


@settings(derandomize=True, max_examples=100)
@given(st.ip_addresses(v=4))
def test_an_address_is_judged_the_same_inside_an_ipv6_one(address: IPv4Address):
    number = int(address)
    wrapped = [0xFFFF << 32 | number, 0x64FF9B << 96 | number, 0x2002 << 112 | number << 80]
    assert {is_public(IPv6Address(each)) for each in wrapped} == {is_public(address)}


@pytest.mark.parametrize("entry", ["Push.Example.com", "10.1.2.3", "10.0.0.0/8"])
def test_the_operator_can_list_a_name_an_address_or_a_network(entry):
    check_addresses("push.example.com", ["10.1.2.3"], [entry])
    with pytest.raises(Invalid):
        check_addresses("other.example.com", ["192.168.0.1"], [entry])


@pytest.mark.parametrize(
    "endpoint",
    [
        *("http://push.example.com/a", "ftp://push.example.com/a", "https://", ""),
        *("https://localhost/a", "https://127.0.0.1/a", "https://[::1]/a", "https://nas/a"),
        *("https://2130706433/a", "https://0x7f.1/a", "https://nas.local/a"),
        *("https://push.example.com@10.0.0.1/a", "https://push.example.com:99999/a"),
        *("https://push.example.com/a b", "https://push.example.com/a\r\nHost: x"),
    ],
)
def test_an_endpoint_that_is_plainly_wrong_is_refused_unseen(endpoint):
    with pytest.raises(Invalid):
        check_endpoint(endpoint, [])


@pytest.mark.parametrize(
    "endpoint",
    [
        "https://fcm.googleapis.com/fcm/send/dAbc:APA91b-_",
        "https://updates.push.services.mozilla.com/wpush/v2/gAAAA",
        "https://web.push.apple.com/QGuQ",
        "https://wns2-par02p.notify.windows.com/w/?token=BQYAAA%2b%3d",
    ],
)
def test_the_browser_vendors_endpoints_pass(endpoint):
    assert check_endpoint(endpoint, []) is None
