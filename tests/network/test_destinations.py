"""The spelling of destinations, the kinds of address, and the server's proxy settings."""

from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptyrpc.network.destination import is_public, parse_destination
from ptyrpc.network.upstream import upstream_for


@pytest.mark.parametrize(
    ("authority", "spelling"),
    [
        ("Example.COM.:443", "example.com:443"),
        ("example.com:0443", "example.com:443"),
        ("example.com", "example.com:80"),
        ("0x7f.1:1", "127.0.0.1:1"),
        ("0177.0.0.1:1", "127.0.0.1:1"),
        ("2130706433:1", "127.0.0.1:1"),
        ("[::FFFF:7f00:1]:1", "127.0.0.1:1"),
        ("[0:0::1]:1", "[::1]:1"),
    ],
)
def test_a_destination_has_one_spelling(authority, spelling):
    assert str(parse_destination(authority, 80)) == spelling


@pytest.mark.parametrize(
    "authority",
    [
        *("", ":80", "a:0", "a:65536", "a:-1", "a:b", "a:1:2", "a..b:1", ".:1", "a b:1", "a/b:1"),
        *("*.a:1", "a@b:1", "a%2eb:1", "bücher.a:1", "a:1\n", "[a]:1", "[fe80::1%lo]:1", "::1:1"),
        *("1.2.3.4.5:1", "256.0.0.1:1", f"{'a' * 64}.b:1", f"{'a.' * 127}a:1"),
    ],
)
def test_a_malformed_destination_is_refused(authority):
    with pytest.raises(ValueError, match=r"HOST:PORT|port from|host name"):
        parse_destination(authority, 80)


@given(st.text("0179afxX.:[]-", max_size=16))
def test_a_spelling_reads_back_as_itself(authority):
    try:
        destination = parse_destination(authority, 80)
    except ValueError:
        return
    assert parse_destination(str(destination)) == destination


def test_only_addresses_of_the_internet_at_large_are_public():
    inner = (
        "0.0.0.0 0.1.2.3 10.0.0.7 100.64.0.7 127.9.9.9 169.254.7.7 172.16.0.7 192.0.0.192 "
        "192.168.0.7 198.18.0.7 224.0.0.7 240.0.0.7 255.255.255.255 :: ::1 ::10.0.0.7 fc00::7 "
        "fe80::7 fec0::7 ff0e::7 ::ffff:10.0.0.7 ::ffff:0:10.0.0.7 64:ff9b::10.0.0.7 "
        "64:ff9b:1::7 2002:a00:7:: 2001::7"
    )
    outer = "11.0.0.7 172.32.0.7 2a00::7 ::ffff:11.0.0.7 64:ff9b::11.0.0.7"
    assert [each for each in inner.split() if is_public(ip_address(each))] == []
    assert [each for each in outer.split() if not is_public(ip_address(each))] == []


@pytest.mark.parametrize(
    ("env", "authority", "tunnel", "proxy"),
    [
        ({"HTTP_PROXY": "http://p:1"}, "a.b:8080", False, "p:1"),
        ({"HTTP_PROXY": "http://p:1"}, "a.b:443", True, None),
        ({"HTTP_PROXY": "http://p:1"}, "a.b:80", True, "p:1"),
        ({"HTTPS_PROXY": "p:1", "https_proxy": "q:2"}, "a.b:443", True, "q:2"),
        ({"all_proxy": "http://[::1]:1/"}, "a.b:443", True, "[::1]:1"),
        ({"https_proxy": "p:1"}, "localhost:443", True, None),
        ({"https_proxy": "p:1", "no_proxy": "x, .B"}, "a.b:443", True, None),
        ({"https_proxy": "p:1", "no_proxy": "b"}, "ab:443", True, "p:1"),
        ({"https_proxy": "p:1", "no_proxy": "a.b:444"}, "a.b:443", True, "p:1"),
        ({"https_proxy": "p:1", "NO_PROXY": "10.0.0.0/8"}, "10.0.0.7:443", True, None),
        ({"https_proxy": "p:1", "no_proxy": "*"}, "a.b:443", True, None),
    ],
)
def test_the_servers_proxy_settings_choose_the_upstream(env, authority, tunnel, proxy):
    upstream = upstream_for(parse_destination(authority), env, tunnel=tunnel)
    assert (upstream and str(upstream.destination)) == proxy


def test_an_unusable_proxy_setting_is_named_but_not_quoted():
    with pytest.raises(ValueError, match="HTTPS_PROXY") as caught:
        upstream_for(parse_destination("a.b:1"), {"https_proxy": "socks5://u:pw@p:1"}, tunnel=True)
    assert "pw" not in str(caught.value)
