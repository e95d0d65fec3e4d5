import pytest

from lahar.kube.proxies import proxy_for


@pytest.mark.parametrize(
    ("server", "is_proxied"),
    [
        ("https://cluster.example.org:6443", True),
        ("https://192.0.2.1", True),
        ("https://127.0.0.1:6443", False),
        ("https://[::1]:6443", False),
        ("https://api.internal.example.com", False),
        ("https://10.96.0.1:443", False),
    ],
)
def test_a_proxy_is_chosen_as_kubectl_chooses_it(monkeypatch, server, is_proxied):
    monkeypatch.setenv("https_proxy", "proxy.example.com:3128")
    monkeypatch.setenv("no_proxy", ".internal.example.com, 10.96.0.0/12")
    assert proxy_for(server) == ("http://proxy.example.com:3128" if is_proxied else None)
