"""What the server answers and refuses, over plain HTTP."""

import socket
from urllib.parse import urlparse

import pytest
import requests


@pytest.fixture
def user(server):
    with requests.Session() as session:
        session.trust_env = False
        session.get(server)
        yield session


def test_the_server_listens_on_loopback_alone(server):
    with socket.socket() as probe:
        # Every 127.x address reaches a server that listens on all interfaces.
        assert probe.connect_ex(("127.0.0.2", urlparse(server).port)) != 0


@pytest.mark.parametrize(
    "headers",
    [{"origin": "http://other.invalid"}, {"sec-fetch-site": "same-site"}, {"host": "other.invalid"}, {"cookie": "a=b"}],
)
def test_an_upload_from_another_site_or_no_known_browser_is_refused(user, server, home, headers):
    assert user.put(f"{server}/api/uploads/genes/1?name=refused.csv", b"x", headers=headers).status_code in (400, 403)
    assert not list(home.rglob("refused.csv"))


def test_another_site_may_link_to_a_page_but_not_to_a_slide(user, server):
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert user.get(f"{server}/cohort", headers=link).status_code == 200
    assert user.get(f"{server}/api/slides/any/8/0_0.jpg", headers=link).status_code == 403


def test_a_file_stays_in_its_batch_whatever_its_name_and_goes_with_it(user, server, home):
    url = f"{server}/api/uploads/slide/7"
    assert user.put(url, iter([b"ab", b"cd"]), params={"name": "../../..\\odd.svs"}).status_code == 204
    (stored,) = home.rglob("*odd.svs")
    assert stored.parent.parent.name == "slide-7" and stored.read_bytes() == b"abcd"
    assert user.delete(url).status_code == 204
    assert not stored.exists()
