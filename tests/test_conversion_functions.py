"""Rules that call Python."""

import copy

import pytest

from restow.authoring.webhook.catalog import Catalog
from restow.cli.rule_files import read_rules
from restow.model.crd import Crd
from restow.model.facts import BadInput
from restow.model.values import same
from restow.rules.conversion import Conversion
from restow.rules.syntax import RULES_ANNOTATION
from tests.conversions import crd_of, read, widget
from tests.support.schemas import INTEGER, OPEN, STRING, fields
from tests.support.words import raises

CRD = crd_of(v1alpha1=fields(range=STRING), v1=fields(least=INTEGER, most=INTEGER))
RULE = "{from: spec.range, to: [spec.least, spec.most], call: 'own.py:up', back: 'own.py:down'}"
BODY = f"hub: v1\nversions:\n  v1alpha1:\n    - python: {RULE}\n"
DOWN = "def down(least, most):\n    return f'{least}..{most}' if most else str(least)\n"


def conversion_by(folder, source, body=BODY, crd=CRD):
    (folder / "own.py").write_text(source)
    (folder / "rules.yaml").write_text(f"group: example.com\nkind: Widget\n{body}")
    return Conversion.checked(crd, *read_rules([str(folder)]).values())


def test_functions_convert_each_way(tmp_path):
    up = "def up(text):\n    return [*map(int, text.split('..')), None][:2]\n"
    conversion = conversion_by(tmp_path, up + DOWN)

    for text, new in (("1..5", {"least": 1, "most": 5}), ("2", {"least": 2})):
        assert read(conversion, widget("v1alpha1", {"range": text}), "v1") == widget("v1", new)
        assert read(conversion, widget("v1", new), "v1alpha1") == widget("v1alpha1", {"range": text})


@pytest.mark.parametrize("spec", [{"debug": 1}, {"each": [{"debug": 0}]}])
def test_a_number_does_not_come_back_as_a_boolean(tmp_path, spec):
    path = "spec.debug" if "debug" in spec else "spec.each[*].debug"
    rule = f"{{from: '{path}', call: 'own.py:flag', back: 'own.py:flag'}}"
    crd = crd_of(v1alpha1=OPEN, v1=OPEN)
    conversion = conversion_by(tmp_path, "flag = bool", BODY.replace(RULE, rule), crd)
    obj = widget("v1alpha1", spec)

    assert same(read(conversion, read(conversion, obj, "v1"), "v1alpha1"), obj)


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ("return 7, 7.0", {"least": 7, "most": 7}),
        ("return 'one', 5", {"most": 5}),
        *(
            (body, {})
            for body in ("return 1", "return 1, 2, 3", "return {1}, 2", "return float('nan'), None")
        ),
        *((f"raise {error}", {}) for error in ("ValueError", "KeyError", "SystemExit", "RecursionError")),
    ],
)
def test_a_faulty_function_loses_nothing(tmp_path, body, shown):
    conversion, obj = (
        conversion_by(tmp_path, f"def up(text):\n    {body}\n{DOWN}"),
        widget("v1alpha1", {"range": "1..5"}),
    )

    converted = read(conversion, obj, "v1")

    assert converted["spec"] == shown
    assert read(conversion, converted, "v1alpha1") == obj


def test_a_bug_is_told_once_and_without_the_value(tmp_path, capsys):
    conversion = conversion_by(tmp_path, f"def up(text):\n    return {{}}[text]\n{DOWN}")

    for _ in range(2):
        read(conversion, widget("v1alpha1", {"range": "secret"}), "v1")

    assert (
        capsys.readouterr().err
        == f"{tmp_path}/own.py:2: KeyError in up. The value is kept in the annotation.\n"
    )


@pytest.mark.parametrize(
    ("source", "body", "fault"),
    [
        (DOWN, BODY, "own.py has no function up"),
        ("def up(:", BODY, "own.py: SyntaxError"),
        ("\nimport missing_module", BODY, "own.py:2: ModuleNotFoundError"),
        (DOWN, BODY.replace("own.py", "other.py"), "Cannot read .*other.py"),
        (DOWN, BODY.replace("own.py:up", "up"), "does not name a function"),
    ],
)
def test_a_function_that_cannot_be_had_is_named(tmp_path, source, body, fault):
    with raises(BadInput, match=rf"rule 1 of v1alpha1 \(python\): .*{fault}"):
        conversion_by(tmp_path, source, body)


def test_a_crds_annotation_runs_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = f"open('ran', 'w').close()\nup = str\n{DOWN}"
    (tmp_path / "own.py").write_text(source)
    raw = copy.deepcopy(CRD.raw)
    raw["metadata"]["annotations"] = {RULES_ANNOTATION: BODY}

    with raises(BadInput, match="only a rule file that is given with --rules may call Python"):
        Catalog({}).start([Crd(raw)], "the cluster")

    assert not (tmp_path / "ran").exists()
    conversion_by(tmp_path, source)
    assert (tmp_path / "ran").exists()
