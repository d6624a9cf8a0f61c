"""The webhook's guarantees, against a receiver on loopback."""

import base64
import logging
import time
from contextlib import closing
from pathlib import Path

import pytest
from rig import PASSWORD, Receiver

from sportlens import UsageError
from sportlens.monitor.webhook import Webhook
from sportlens.store.records import Store


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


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
    with closing(Store(Path("store"))) as store, pytest.raises(UsageError, match="valid port"):
        Webhook(f"http://hook:{PASSWORD}@{place}/events", store)
