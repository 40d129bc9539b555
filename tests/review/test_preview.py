"""`review PREVIEW` on previews that the program never makes. tests/lab/engine has the engine's own."""

import json

import pytest

from oci_slurm.review.change import UNKNOWN
from oci_slurm.review.markdown import MAX_BYTES
from oci_slurm.scripts.contract.stages import STAGES

HOSTILE = 'x` @all <img src=x>\n\n# ok | [a](http://b) ```"]; click b {0}'
CLUSTER = "oci-slurm:index:GpuCluster"


def step(op, type_, name, old=None, new=None, parent=""):
    states = {
        key: {"type": type_, "inputs": own} for key, own in (("oldState", old), ("newState", new)) if own
    }
    return {"op": op, "urn": f"urn:pulumi:dev::own::{CLUSTER}${parent}{type_}::{name}", **states}


def node(op, name, **inputs):
    old = {"shape": "BM.GPU4.8", "createVnicDetails": {"assignPublicIp": "false"}}
    old["freeformTags"] = {"oci-slurm-role": "node"}
    states = {"old": old if op != "create" else None, "new": old | inputs if op != "delete" else None}
    return step(op, "oci:Core/instance:Instance", name, **states, parent="oci-slurm:cloud:GpuNodes$")


@pytest.fixture
def review(cli, tmp_path):
    def run(*steps, encoding="utf-8", **parts):
        cluster = step("same", CLUSTER, "cluster", {"summary": {}}, {"summary": {}})
        preview = json.dumps({"steps": [cluster, *steps], **parts})
        (tmp_path / "preview.json").write_text(preview, encoding=encoding)
        code, comment, _ = cli("review", "preview.json")
        return code, comment, json.loads(cli("review", "preview.json", "--json")[1])

    return run


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_public_node_and_a_replaced_volume(review, encoding):
    size = {"sizeInGbs": "50"}
    volume = [
        step(op, "oci:Core/volume:Volume", "cluster-data", size, size)
        for op in ("replace", "delete-replaced")
    ]
    public = node("update", "cluster-gpu-0", createVnicDetails={"assignPublicIp": "true"})
    code, comment, said = review(public, *volume, node("replace", "cluster-gpu-1"), encoding=encoding)
    assert (code, [each["rule"] for each in said["violations"]]) == (1, ["data-loss", "public-node"])
    assert "is replaced by an empty one. Its files are deleted" in comment
    assert "Nothing drains `gpu-1`" in comment


def test_a_launch_that_died_counts_as_a_node_that_is_added(review):
    steps = [node(op, "cluster-gpu-1") for op in ("delete-replaced", "replace", "create-replacement")]
    for each in steps:
        each["oldState"]["outputs"] = {"state": "TERMINATED"}
    said = review(*steps)[2]
    assert (said["changes"]["added"], said["changes"]["replaced"]) == (["gpu-1"], [])
    assert (said["gpus"], said["dataAtRisk"]) == ({"before": 0, "after": 8}, [])


def test_a_stage_with_an_unknown_input_only_may_run(review):
    stages = [
        step("update", "command:remote:Command", f"cluster-{name}", {"stdin": old}, {"stdin": new})
        for name, old, new in (("a", "{}", "[]"), ("b", "{}", UNKNOWN), ("c", "[secret]", "[secret]"))
    ]
    assert review(*stages)[2]["stages"] == {"will": ["a", "c"], "may": ["b"]}


def test_stages_are_listed_as_they_run_whatever_the_previews_order(review):
    names = ["bastion-updates", "software", "builds", "drain", "os-updates", "nccl-validation"]
    steps = [step("create", "command:remote:Command", f"cluster-{n}", new={"stdin": "{}"}) for n in names]
    assert review(*steps)[2]["stages"]["will"] == review(*reversed(steps))[2]["stages"]["will"] == names


def test_every_stage_of_the_table_has_its_place(review):
    names = [stage.name for stage in STAGES]
    steps = [step("create", "command:remote:Command", f"cluster-{n}", new={"stdin": "{}"}) for n in names]
    assert review(*reversed(steps))[2]["stages"]["will"] == names


def test_what_preflight_found_is_not_left_to_the_small_print(review):
    messages = ["warning: Preflight: gpu-2 bills outside the state", "warning: a newer Pulumi is out"]
    warnings = [{"severity": "warning", "message": message} for message in messages]
    _, comment, said = review(node("create", "gpu-0"), diagnostics=warnings)
    assert ["gpu-2 bills" in caution for caution in said["cautions"]] == [True]
    assert "gpu-2 bills" in comment.partition("<sub>")[0]


def test_hostile_names_stay_text_and_fit(review):
    steps = [node("delete", f"{HOSTILE * 9}{index}-0") for index in range(100)]
    steps += [node("create", f"g{index}-0", shape=HOSTILE, createVnicDetails=7) for index in range(100)]
    warnings = [{"severity": "warning", "message": f"{index}{'<' * 900}"} for index in range(50)]
    _, comment, said = review(*steps, diagnostics=warnings)
    assert len(comment.encode()) <= MAX_BYTES
    assert [piece for piece in ("@all", "<img", "\n# ok", "](", '"];') if piece in comment] == []
    assert comment.count("```") == 2
    assert said["usdPerHour"]["after"] is None


def test_a_failed_preview_fails_with_its_words_and_no_token(review):
    error = {"severity": "error", "message": "error: cannot get https://o.example/p/MARKER/n/a MARKER2\n"}
    code, comment, said = review(diagnostics=[error], config={"oci-slurm:smtpPassword": "MARKER2"})
    assert (code, said["gpus"], said["violations"][0]["rule"]) == (
        1,
        {"before": None, "after": None},
        "invalid",
    )
    assert "cannot get" in comment and "MARKER" not in comment


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not one JSON document"),
        ("config: {}", "--base FILE"),
        ("[]", "not a Pulumi preview"),
        ('{"steps": [{"op": 1}]}', "steps.0.op"),
        ('{"deployment": {}}', "has no steps"),
        (json.dumps({"steps": [node("create", "a-0")], "changeSummary": {"same": 9}}), "--show-sames"),
    ],
)
def test_what_is_no_preview_is_unreadable(cli, tmp_path, text, words):
    (tmp_path / "preview.json").write_text(text)
    code, out, err = cli("review", "preview.json")
    assert (code, out, words in err) == (2, "", True)


@pytest.mark.parametrize("arguments", [[], ["--base", "a"], ["a", "--head", "b"], ["missing.json"]])
def test_wrong_usage(cli, arguments):
    assert cli("review", *arguments)[:2] == (2, "")
