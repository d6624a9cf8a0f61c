"""Reporting the store's state as Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sportlens.store.records import Store

COUNTS = {
    "screenshots": "Screenshots classified.",
    "dropped": "Screenshots dropped under overload.",
    "outages": "Times that the stream went down.",
}


class StoreCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("sportlens_stream_up", "1 while it sends video.", labels=["stream"])
        lag = GaugeMetricFamily(
            "sportlens_stream_lag_seconds", "From a screenshot to its label.", labels=["stream"]
        )
        counters = {
            key: CounterMetricFamily(f"sportlens_stream_{key}", text, labels=["stream"])
            for key, text in COUNTS.items()
        }
        for stream in self._store.streams():
            up.add_metric([stream["name"]], stream["state"] == "up")
            lag.add_metric([stream["name"]], stream["lag_s"] or 0)
            for key, counter in counters.items():
                counter.add_metric([stream["name"]], stream[key])
        events = CounterMetricFamily("sportlens_events", "Events stored.", labels=["event"])
        for row in self._store.rows("SELECT event, COUNT(*) AS n FROM events GROUP BY event"):
            events.add_metric([row["event"]], row["n"])
        unsent = self._store.value("SELECT COUNT(*) FROM events WHERE unsent")
        yield from (up, lag, *counters.values(), events)
        yield GaugeMetricFamily("sportlens_webhook_unsent", "Events that wait for it.", unsent)
        is_refused = self._store.list_problem() is not None
        yield GaugeMetricFamily("sportlens_list_refused", "1 while a list is wrong.", is_refused)
