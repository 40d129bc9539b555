import re
from pathlib import Path

from oci_slurm.scripts.contract import runbook


def test_each_entry_that_the_product_points_to_is_in_the_runbook():
    text = (Path(__file__).parents[2] / "docs/runbook.md").read_text()
    anchors = {heading.lower().replace(" ", "-") for heading in re.findall(r"^## (.*)", text, re.MULTILINE)}
    assert {value for name, value in vars(runbook).items() if name.isupper()} == anchors
