"""The webhook's guarantees, against a receiver on loopback."""

import base64
import logging
import socket
import time
from contextlib import closing
from pathlib import Path

import pytest
from rig import PASSWORD, Receiver, until

from sportlens import UsageError
from sportlens.monitor.webhook import Webhook, check_webhook
from sportlens.store.records import Store


@pytest.mark.parametrize(("status", "delivered"), [(302, [1, 2]), (503, [1, 2]), (422, [2])])
def test_events_wait_for_success_and_no_log_holds_the_url(caplog, status, delivered):
    caplog.set_level(logging.DEBUG)
    with closing(Store(Path("store"))) as store, Receiver() as receiver:
        receiver.status = status
        store.add_event("up", "piste é", 0, True)
        with closing(Webhook(receiver.url, store)) as sender:
            sender.start()
            until(lambda: receiver.tries)
            receiver.status = 200
            store.add_event("up", "piste é", 1, True)
            sender.wake()
            until(lambda: 2 not in [event["id"] for event in store.unsent_events(0)])
        assert receiver.events == [store.event(number) for number in delivered]
        assert len(store.unsent_events(0)) == 2 - len(delivered)
    login = base64.b64encode(f"hook:{PASSWORD}".encode()).decode()
    assert receiver.headers["Authorization"] == f"Basic {login}"
    assert receiver.headers["Content-Type"] == "application/json"
    assert PASSWORD not in caplog.text and "/events" not in caplog.text


@pytest.mark.parametrize("place", ["", "127.0.0.1:0", "127.0.0.1:99999", "127.0.0.1:x"])
def test_a_url_with_no_host_or_a_wrong_port_is_refused(place):
    with pytest.raises(UsageError, match="valid port"):
        check_webhook(f"http://hook:{PASSWORD}@{place}/events")


def test_an_answer_that_drips_is_given_up_and_the_event_is_sent_again(monkeypatch):
    monkeypatch.setattr("sportlens.monitor.webhook.TIMEOUT_S", 0.3)
    with closing(Store(Path("store"))) as store, socket.create_server(("127.0.0.1", 0)) as server:
        store.add_event("up", "a", 0, True)
        with closing(Webhook(f"http://127.0.0.1:{server.getsockname()[1]}", store)) as sender:
            sender.start()
            with server.accept()[0] as first, pytest.raises(OSError):
                for letter in b"HTTP/1.1 200 OK\r\nX: " + b"x" * 500:
                    first.send(bytes([letter]))
                    time.sleep(0.02)
            with server.accept()[0] as second:
                second.send(b"HTTP/1.1 200 OK\r\n\r\n")
                until(lambda: not store.unsent_events(0))
