"""Pyrra's `latencyNative` on a real Prometheus, which scrapes native histograms only as protobuf."""

import itertools
import struct

import pytest

from tests.slo.test_formats import build_pyrra, parse_slo
from tests.support.prometheus import Prometheus, ScrapeTarget
from tests.support.waiting import wait_until

PROTOBUF_TYPE = "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"


def encode_varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + encode_varint(value >> 7)


def encode_field(field_number, value):
    if isinstance(value, bytes):
        return encode_varint(field_number << 3 | 2) + encode_varint(len(value)) + value
    if isinstance(value, float):
        return encode_varint(field_number << 3 | 1) + struct.pack("<d", value)
    return encode_varint(field_number << 3) + encode_varint(value)


def encode_zigzag(value):
    return value << 1 if value >= 0 else ~value << 1 | 1


def encode_metric(api, fast_count, slow_count):
    """A `Metric` of Prometheus's metrics.proto, with the buckets (0.125, 0.25] and (0.25, 0.5]."""
    span = encode_field(1, encode_zigzag(-2)) + encode_field(2, 2)
    deltas = [(13, encode_zigzag(delta)) for delta in (fast_count, slow_count - fast_count)]
    fields = [(1, fast_count + slow_count), (2, 0.2 * fast_count + 0.4 * slow_count), (5, 0), (6, 1e-9)]
    histogram = b"".join(itertools.starmap(encode_field, [*fields, (12, span), *deltas]))
    label = encode_field(1, b"api") + encode_field(2, api.encode())
    return encode_field(1, label) + encode_field(7, histogram)


class HistogramTarget(ScrapeTarget):
    """Each scrape adds the same observations, except to the API `idle`."""

    def __init__(self):
        super().__init__()
        self._scrape_numbers = itertools.count(1)

    def build_response(self):
        scrapes = next(self._scrape_numbers)
        counts = [("read", 90 * scrapes, 10 * scrapes), ("write", 50 * scrapes, 50 * scrapes), ("idle", 1, 1)]
        metrics = b"".join(encode_field(4, encode_metric(*each)) for each in counts)
        family = encode_field(1, b"wait") + encode_field(3, 4) + metrics
        return PROTOBUF_TYPE, encode_varint(len(family)) + family


def test_observations_above_the_latency_are_bad_in_each_group(start):
    slo = parse_slo(build_pyrra("latencyNative: {latency: 250ms, total: {metric: wait}, grouping: [api]}"))
    target = start(HistogramTarget())
    prometheus = start(Prometheus(targets={"api": target.url}, flags=["--enable-feature=native-histograms"]))
    grouped, summed = slo.group_sli.build_queries(300), slo.sli.build_queries(300)

    result = wait_until(lambda: prometheus.query(f"({grouped.good}) / ({grouped.total} > 0)"))

    good_ratios = {series["metric"]["api"]: float(series["value"][1]) for series in result}
    assert good_ratios == pytest.approx({"read": 0.9, "write": 0.5})
    assert prometheus.query_value(f'({grouped.good}) and on (api) wait{{api="idle"}}') == 0
    assert prometheus.query_value(f"({summed.good}) / ({summed.total})") == pytest.approx(0.7)
