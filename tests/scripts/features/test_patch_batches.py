from hypothesis import given, settings
from hypothesis import strategies as st
from in_memory import record

from oci_slurm.scripts.features.updates.commands import batches

QUICK = settings(derandomize=True, max_examples=60, database=None)
groups = st.sampled_from(["gpu", "a-1", "a", "h100"])


@QUICK
@given(st.lists(groups), st.integers(1, 5))
def test_patch_batches_cover_each_node_once_and_keep_to_a_group(names, size):
    nodes = [record(f"{group}-{index}") for index, group in enumerate(sorted(names))]
    found = batches(nodes, size)
    assert [node for batch in found for node in batch] == nodes
    for batch in found:
        assert len({node.group for node in batch}) == 1
        assert min(2, size, names.count(batch[0].group)) <= len(batch) <= size + 1
