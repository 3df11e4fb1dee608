"""examples/rules/strimzi-v1.yaml, against what Strimzi's own converter does."""

import shutil

import pytest
import yaml
from click.testing import CliRunner

from restow.cli.main import main
from restow.cli.rule_files import read_rules
from restow.files.reading import read_crds, read_documents
from restow.model.paths import format_path
from restow.model.values import differences, dig
from restow.rules.accounting import Refusal
from restow.rules.conversion import Transfer
from tests.support.corpus import CORPUS, ROOT

STRIMZI = CORPUS.parent / "releases" / "strimzi"
RULES = ROOT / "examples" / "rules" / "strimzi-v1.yaml"
ITS_DEFAULTS = [("patternType", "literal"), ("deleteClaim", False)]  # which that converter leaves out

pytestmark = pytest.mark.skipif(
    not STRIMZI.is_dir(),
    reason="Strimzi's releases are not beside the corpus; set RESTOW_CORPUS to its folder",
)


@pytest.mark.parametrize("release", ["0.49.1", "1.0.0"])
def test_convert_gives_the_same_results_and_refuses_the_same(tmp_path, release):
    pairs = STRIMZI / "conversions"
    for folder in ("input", "refused"):
        shutil.copytree(pairs / folder, tmp_path / folder, copy_function=shutil.copyfile)
        (tmp_path / folder).chmod(0o755)
    arguments = [
        tmp_path,
        "--crd",
        STRIMZI / release,
        "--to",
        "v1",
        "--rules",
        RULES,
        "--write",
        "-o",
        "json",
    ]

    result = CliRunner().invoke(main, ["convert", *map(str, arguments)], catch_exceptions=False)

    assert result.exit_code == 1
    for file in tmp_path.glob("*/*.yaml"):
        if file.parent.name == "refused" or file.name == "bridge-metrics.yaml":  # that needs a ConfigMap
            assert file.read_bytes() == (pairs / file.relative_to(tmp_path)).read_bytes()
            assert f"{file}:" in result.stdout
            continue
        ours, theirs = (
            [document.value for document in read_documents(str(each))]
            for each in (file, pairs / "expected" / file.name)
        )
        unlike = [(found.path[-1], dig(ours, *found.path)) for found in differences(ours, theirs)]
        assert [each for each in unlike if each not in ITS_DEFAULTS] == [], file.name


@pytest.fixture(scope="module")
def transfers():
    """By release and kind."""
    crds = {
        name: {crd.kind: crd for crd in read_crds([str(STRIMZI / name)])} for name in ("0.48.0", "0.49.1")
    }
    rules = read_rules([str(RULES)]).values()
    return {
        name: {each.kind: Transfer(each, own[each.kind], crds["0.49.1"][each.kind]) for each in rules}
        for name, own in crds.items()
    }


def converted(transfer, spec, way=("v1beta2", "v1")):
    obj = {"apiVersion": f"kafka.strimzi.io/{way[0]}", "metadata": {}, "spec": yaml.safe_load(spec)}
    result = transfer.apply(obj, way[1])
    if isinstance(result, Refusal):
        return format_path(result.path)
    assert result.lost == []
    return result.obj["spec"]


def topics(name):
    return ", ".join(
        f"{kind}StorageTopic: {name}-{end}"
        for kind, end in (("config", "configs"), ("status", "status"), ("offset", "offsets"))
    )


CONNECT = f"replicas: 3, {topics('connect-cluster')}"
TARGET = f"target: {{alias: t, groupId: mirrormaker2-cluster, {topics('mirrormaker2-cluster')}}}"
CLUSTERS = "connectCluster: t, clusters: [{alias: s}, {alias: t}, {alias: unused}]"
# Branches of that converter's source that the pairs do not reach. A path stands for a refusal.
CASES = [
    ("KafkaConnector", "{pause: true, state: running}", "{state: running}"),
    ("KafkaConnector", "{pause: false}", "{}"),
    (
        "KafkaUser",
        "{authorization: {acls: [{operation: Read, operations: [All]}, {operation: Read, operations: []}]}}",
        "{authorization: {acls: [{operations: [All]}, {operations: [Read]}]}}",
    ),
    ("KafkaNodePool", "{storage: {size: 1Gi, overrides: [{broker: 0}]}}", "{storage: {size: 1Gi}}"),
    (
        "KafkaBridge",
        "{replicas: null, tracing: {type: opentelemetry}}",
        "{replicas: 1, tracing: {type: opentelemetry}}",
    ),
    ("KafkaBridge", "{replicas: 0, enableMetrics: false}", "{replicas: 0}"),
    ("KafkaBridge", "{enableMetrics: true, metricsConfig: {}}", "{replicas: 1, metricsConfig: {}}"),
    ("KafkaBridge", "{authentication: {type: oauth}}", "spec.authentication.type"),
    ("Kafka", "{kafka: {authorization: {type: opa}}}", "spec.kafka.authorization.type"),
    ("Kafka", "{kafka: {resources: {}}}", "spec.kafka.resources"),
    (
        "Kafka",
        "{entityOperator: {userOperator: {reconciliationIntervalSeconds: 9, reconciliationIntervalMs: 5}}}",
        "{entityOperator: {userOperator: {reconciliationIntervalMs: 5}}}",
    ),
    ("KafkaConnect", "{}", f"{{groupId: connect-cluster, {CONNECT}}}"),
    ("KafkaConnect", "{config: {group.id: 7, a: b}}", f"{{groupId: '7', config: {{a: b}}, {CONNECT}}}"),
    ("KafkaConnect", "{groupId: new, config: {group.id: old}}", f"{{groupId: new, {CONNECT}}}"),
    ("KafkaConnect", "{externalConfiguration: {env: []}}", "spec.externalConfiguration"),
    (
        "KafkaConnect",
        "{build: {output: {additionalKanikoOptions: [a], additionalBuildOptions: [b]}}}",
        "spec.build.output.additionalKanikoOptions",
    ),
    (
        "KafkaMirrorMaker2",
        f"{{{CLUSTERS}, mirrors: [{{sourceCluster: s, sourceConnector: {{pause: true}}}}, "
        "{sourceCluster: s, groupsBlacklistPattern: a, topicsBlacklistPattern: b, topicsExcludePattern: c}, "
        "{sourceCluster: gone, source: {alias: own}, checkpointConnector: {pause: true, state: stopped}}]}",
        f"{{replicas: 3, {TARGET}, mirrors: [{{source: {{alias: s}}, sourceConnector: {{state: paused}}}}, "
        "{source: {alias: s}, groupsExcludePattern: a, topicsExcludePattern: c}, "
        "{source: {alias: own}, checkpointConnector: {state: stopped}}]}",
    ),
    ("KafkaMirrorMaker2", f"{{{TARGET}, connectCluster: gone}}", f"{{replicas: 3, {TARGET}}}"),
    ("KafkaMirrorMaker2", f"{{{TARGET}, mirrors: [{{targetCluster: s}}]}}", "spec.mirrors[0].targetCluster"),
    (
        "KafkaMirrorMaker2",
        f"{{{CLUSTERS}, mirrors: [{{sourceCluster: x}}]}}",
        "spec.mirrors[0].sourceCluster",
    ),
    (
        "KafkaMirrorMaker2",
        "{clusters: [{authentication: {type: oauth}}]}",
        "spec.clusters[0].authentication.type",
    ),
]


@pytest.mark.parametrize(("kind", "spec", "wanted"), CASES, ids=lambda text: text[:40])
def test_the_rest_of_what_that_converter_does(transfers, kind, spec, wanted):
    assert converted(transfers["0.49.1"][kind], spec) == yaml.safe_load(wanted)


def test_the_way_back_uses_the_new_fields_only_where_the_release_has_them(transfers):
    spec, back = "{groupId: mine}", ("v1", "v1beta2")

    assert converted(transfers["0.49.1"]["KafkaConnect"], spec, back) == {"groupId": "mine"}
    assert converted(transfers["0.48.0"]["KafkaConnect"], spec, back) == {"config": {"group.id": "mine"}}
