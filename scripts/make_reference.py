"""Prints the runs of a file without anything that identifies their host, to ship as reference runs.

gpuagent run --device gpu --output runs.jsonl
python scripts/make_reference.py runs.jsonl > app/gpuboard/catalog/reference/CARD.jsonl
"""

import sys
from pathlib import Path

from gpuagent.delivery.outbox import read_run_file
from gpuagent.report import Machine

for run in read_run_file(Path(sys.argv[1])):
    name = "-".join(["reference", *run.device.name.lower().split()])
    machine = Machine(id=name, name="reference")
    device = run.device.model_copy(update={"id": name, "pci_address": None})
    health = run.health and run.health.model_copy(update={"serial": None})
    print(run.model_copy(update={"machine": machine, "device": device, "health": health}).to_json())
