"""Findings and last contact for Prometheus."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Depends, Response
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from gpuboard.findings.kinds import KINDS
from gpuboard.findings.watcher import CurrentFindings
from gpuboard.http.auth import CurrentWatcher, reader

router = APIRouter(tags=["findings"], dependencies=[Depends(reader)])


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def get_metrics(watcher: CurrentWatcher) -> Response:
    """Prometheus's text format. Every worker gives the same figures."""
    return Response(generate_latest(_Gauges(watcher.current())), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(frozen=True)
class _Gauges(Collector):
    current: CurrentFindings

    def collect(self) -> Iterator[Metric]:
        yield self._counts()
        yield self._findings()
        yield self._contacts()

    def _counts(self) -> Metric:
        gauge = GaugeMetricFamily("gpuboard_findings", "Open findings.", labels=["kind"])
        counts = Counter(finding.kind.name for finding in self.current.open)
        for kind in KINDS:
            gauge.add_metric([kind], counts[kind])
        return gauge

    def _findings(self) -> Metric:
        labels = ["id", "kind", "machine", "machine_id"]
        gauge = GaugeMetricFamily("gpuboard_finding", "1 for each machine of an open finding.", labels=labels)
        for finding in self.current.open:
            for machine in finding.machines:
                gauge.add_metric([finding.id, finding.kind.name, machine.name, machine.id], 1)
        return gauge

    def _contacts(self) -> Metric:
        gauge = GaugeMetricFamily(
            "gpuboard_machine_last_contact_timestamp_seconds",
            "When a run last arrived from a machine that is in service.",
            labels=["machine", "machine_id"],
        )
        for machine in self.current.context.lab.fleet:
            gauge.add_metric([machine.name, machine.id], machine.last_contact.timestamp())
        return gauge
