import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptyrpc.access.forwarded import last_client_names


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ('By=spiffe://m/proxy;Hash=0f;Subject="";URI=spiffe://m/a', ["spiffe://m/a"]),
        ("Hash=0f;URI=a:1;URI=a:2;DNS=x.test;DNS=y.test", ["a:1", "a:2", "x.test", "y.test"]),
        ("Hash=0f;URI=;DNS=x.test", ["x.test"]),
        ("uri=a:Kept;dNs=x.test", ["a:Kept", "x.test"]),
        ("URI=a:first,URI=a:last", ["a:last"]),
        ("URI=a:first , URI=a:last ", ["a:last"]),
        ("URI=a:first,By=a:proxy;Hash=0f", []),
        ('URI="a:b,c;d=e"', ["a:b,c;d=e"]),
        (r'URI="a:\"b\""', ['a:"b"']),
        ("URI=a:b?c=d", ["a:b?c=d"]),
        ('Subject="CN=x,URI=a:fake;URI=a:fake";URI=a:real', ["a:real"]),
        (r'Subject="CN=\";URI=a:fake";URI=a:real', ["a:real"]),
        (r'Subject="CN=x\\";URI=a:real', ["a:real"]),
        ('Cert="--%0A--";Chain="--%0A--";Issuer="CN=ca";Later=1;URI=a:real', ["a:real"]),
        ('[{"by":["a:proxy"],"hash":"0f","uri":["a:1"],"dns":["x.test"]}]', ["a:1", "x.test"]),
        ('[{"uri":["a:first"]},{"subject":"CN=x","uri":["a:b;URI=c"]}]', ["a:b;URI=c"]),
        ('[{"uri":["a:first"]},{"hash":"0f"}]', []),
    ],
)
def test_names_come_from_the_last_element(header, names):
    assert last_client_names(header) == names


@pytest.mark.parametrize(
    "header",
    [
        "",
        "spiffe://m/a",
        "=a:b",
        "URI=a:b,",
        "URI=a:b;",
        "URI=a:b,,URI=a:c",
        'URI="a:b',
        'URI="a:b"c',
        'URI=a:"b"',
        'URI=a:fake;Subject=",Hash=0f;URI=a:real',
        'URI=a:fake;Subject=",Hash=0f;Subject="";URI=a:real',
        "[]",
        "[null]",
        '[{"uri":"a:b"}]',
        '[{"uri":["a:fake"]}],Hash=0f;URI=a:real',
        '[{"uri":["a:fake"]}],[{"uri":["a:real"]}]',
        '[{"uri":["\udcff"]}]',
        pytest.param('[{"by":' + "[" * 100_000, id="deep"),
        pytest.param("URI=" + " " * 1_000_000 + '"', id="long"),
    ],
)
def test_a_malformed_header_is_refused_whole(header):
    with pytest.raises(ValueError, match=r"malformed|not a JSON array"):
        last_client_names(header)


@given(
    sent=st.lists(st.sampled_from([*'",;=\\ []{}', "URI=a:fake", "Subject=", 'Subject="'])),
    subject=st.sampled_from(["", 'Subject="";', 'Subject="CN=x,O=y";', r'Subject="CN=\"x\"";']),
)
def test_nothing_that_a_client_sends_changes_what_the_proxy_appends(sent, subject):
    try:
        names = last_client_names(f"{''.join(sent)},By=a:proxy;Hash=0f;{subject}URI=a:real")
    except ValueError:
        return
    assert names == ["a:real"]
