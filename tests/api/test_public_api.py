"""The top-level names: their arguments, docstrings, import paths and import cost."""

import dataclasses
import inspect
import pickle
import pydoc
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import agree_decode as ad

ROOT = Path(__file__).parents[2]
RELEASED_NAMES = """
    AgreeDecodeError Candidate Evaluation Feature Hypothesis Item Lexicon Model NBest PRESETS
    PairScore Pronouncer Pronunciation Result SCORER_PRESETS Scorer ScorerSettings SearchOptions
    Settings Tuning Word analyze evaluate evaluate_files export load load_feature load_lexicon
    load_scorer pronounce read_lists read_pairs rerank rescore train train_scorer tune
"""
RELEASED_IMPORT_PATHS = [
    "export.bundle.export",
    "runtime.formats.corpus.read_pairs",
    "runtime.formats.files.TextFile",
    "runtime.formats.layouts.Layout",
    "runtime.load",
    "runtime.load_scorer",
    "runtime.metrics.base.Item",
    "runtime.metrics.evaluation.evaluate",
    "train.agreement.train",
    "train.group.is_leader",
    "train.presets.PRESETS",
]


class FakeDataFrame:
    """Iterates over its column names, as a data frame does."""

    columns = ("word", "phones")

    def __iter__(self):
        return iter(self.columns)


def run_python(*arguments):
    return subprocess.check_output([sys.executable, *arguments], text=True)


@pytest.fixture(scope="module")
def generator():
    return SimpleNamespace(**runpy.run_path(ROOT / "docs/generate_reference.py"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.decode("cat"), "string"),
        (lambda model: model.decode(FakeDataFrame()), "table|data frame"),
        (lambda model: model.decode(["cat", None]), r"item 1|\[1\]"),
        (lambda model: ad.pronounce(["cat", b"dog"]), r"item 1|\[1\]"),
        (lambda model: model.score(("at", "AE")), r"(item 0|\[0\]).* pair"),
        (lambda model: ad.evaluate([ad.Item("R IY D", "R EH D")], ["wer"]), "0.*candidates"),
        (lambda model: ad.evaluate([ad.Item(["a"], ["a"])], "wer"), "metrics"),
        (lambda model: ad.tune([ad.NBest("", [])] * 2, ["a b", "c d"]), "references"),
        (lambda model: ad.Lexicon(["at"]), "string"),
        (lambda model: ad.analyze(model, ("at", "AE")), "pair"),
        (lambda model: ad.analyze(model, [("at", "AE")], "accuracy"), "parts"),
        (lambda model: ad.train("unused", FakeDataFrame()), "table|data frame"),
        (lambda model: ad.export("run", "unused"), "runs"),
        (lambda model: ad.load_scorer(ROOT / "tests/stored/v2/less-one").score("a", "b"), "string"),
    ],
)
def test_list_argument_rejects_string_and_data_frame(g2p, call, message):
    with pytest.raises(TypeError, match=message):
        call(g2p)


def test_unknown_keyword_raises_option_error(g2p):
    with pytest.raises(ad.OptionError, match="nbest"):
        g2p.decode(["cat"], nbest=2)
    with pytest.raises(ad.OptionError, match=r"did you mean '?epochs"):
        ad.train("unused", [], epoch=2)


def test_released_names_are_exported():
    assert set(RELEASED_NAMES.split()) <= set(ad.__all__) == set(dir(ad))


def test_error_subclasses_are_exported():
    assert {cls.__name__ for cls in ad.AgreeDecodeError.__subclasses__()} <= set(ad.__all__)


@pytest.mark.parametrize("path", RELEASED_IMPORT_PATHS)
def test_released_import_path_resolves(path):
    assert pydoc.locate(f"agree_decode.{path}") is not None


@pytest.mark.parametrize("name", [name for name in dir(ad) if not name.isupper()])
def test_docstring_describes_every_parameter_and_field(generator, name):
    def get_documented_names(value, kind):
        sections = generator.parse_docstring(value)
        return {x.name.lstrip("*") for s in sections if s.kind.value == kind for x in s.value}

    value = inspect.unwrap(getattr(ad, name))
    assert value.__doc__
    assert not value.__doc__.startswith(f"{name}(")  # the default docstring of a dataclass
    if dataclasses.is_dataclass(value):
        field_names = {field.name for field in dataclasses.fields(value)}
        public_field_names = {name for name in field_names if not name.startswith("_")}
        public_bases = [cls for cls in value.__mro__ if cls.__name__ in ad.__all__]
        documented_names = (get_documented_names(cls, "attributes") for cls in public_bases)
        assert public_field_names <= set().union(*documented_names)
    members = generator.list_public_members(value).values() if inspect.isclass(value) else [value]
    for function in filter(inspect.isroutine, members):
        parameter_names = set(generator.get_signature(function).parameters)
        assert get_documented_names(function, "parameters") == parameter_names, function
        if function.__annotations__["return"] is not None:
            kinds = {section.kind.value for section in generator.parse_docstring(function)}
            assert kinds & {"returns", "yields"}, function


def test_reference_matches_docstrings(generator):
    expected = generator.generate_reference() + "\n"
    assert (ROOT / "docs/python.md").read_text("utf-8") == expected, "run `make reference`"


@pytest.mark.parametrize(("name", "parameter"), [("train", "preset"), ("export", "fp16")])
def test_callable_package_behaves_as_function(name, parameter):
    function = getattr(ad, name)
    assert parameter in inspect.signature(function).parameters
    help_text = pydoc.plain(pydoc.render_doc(function))
    assert f"{name}(\n" in help_text
    assert "Args:" in help_text
    assert pickle.loads(pickle.dumps(function)) is function


def test_callable_package_imports_submodule_on_attribute_access():
    code = "import agree_decode; print(list(agree_decode.train.presets.PRESETS))"
    assert run_python("-c", code) == f"{list(ad.PRESETS)}\n"
    assert not hasattr(ad.train, "no_such_module")


def test_package_import_loads_neither_numpy_nor_torch():
    code = "import sys, agree_decode; print({'numpy', 'torch'} & set(sys.modules))"
    assert run_python("-c", code) == "set()\n"


def test_package_main_prints_version():
    assert run_python("-m", "agree_decode", "--version").split()[-1] == ad.__version__
