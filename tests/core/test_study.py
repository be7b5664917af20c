import subprocess
import sys

import pytest

from acnn_ray.core.errors import InputError
from acnn_ray.study import PRESETS, load_study, to_yaml

STUDIES = sorted([*PRESETS.glob("*.yaml"), *PRESETS.glob("examples/*.yaml")])
CLEAN = "extends: quick\nseed: 3\ntrain:\n  learning_rate: 1e-3\n  epochs: 2\n"


def study_in(folder, text, encoding="utf-8"):
    file = folder / "étude 1.yaml"
    file.write_bytes(text.encode(encoding))
    return file


@pytest.mark.parametrize("file", STUDIES, ids=lambda file: file.stem)
def test_a_printed_study_loads_as_the_same_study(file, tmp_path):
    study = load_study(file, check_files=False)
    printed = study_in(tmp_path, to_yaml(study.model_dump(mode="json")))
    assert load_study(printed, check_files=False) == study


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("\n", "\r\n"), "utf-8"),
        ("\n\n# my study\n" + CLEAN.replace("\n", "  \n\n"), "utf-8"),
        (CLEAN.replace("1e-3", "0.001"), "utf-8"),
        (CLEAN.replace("1e-3", "1E-03"), "utf-8"),
        (CLEAN.title(), "utf-8"),
        (CLEAN.upper() + "  NETWORK: Compact", "utf-8"),
    ],
)
def test_a_study_as_people_save_it_is_the_clean_one(tmp_path, text, encoding):
    study = load_study(study_in(tmp_path, text, encoding))
    assert (study.seed, study.train.learning_rate, study.train.epochs) == (3, 0.001, 2)
    assert study == load_study(study_in(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epoch: 3}", r"`train.epoch` is not a setting. Did you mean `epochs`"),
        ("detector: {kind: xenon, widht_scale: 1}", "`detector.widht_scale`.*`width_scale`"),
        ("detector: {kind: pulse, sample: 500}", "`detector.sample`.*`samples`"),
        ("samples: [{source: gamma, event: 5}]", "`samples.0.events` is missing"),
        ("samples: [{source: muon, events: 5}]", "muon.*0vbb"),
        ("train: {learning_rate: -1}", "`train.learning_rate`.*greater than 0"),
        ("train:\n  learning_rate: 0,001", "decimal point"),
        ("train: {learning_rate: .nan}", "finite"),
        ("train: {epochs: true}", "`train`: epochs must be a number"),
        ("seed: 1\nseed: 2", "duplicate key"),
        ("seed: 1\nSeed: 2", "twice"),
        ("train:\n\tepochs: 1", "not valid YAML"),
        ("", "not a study"),
        ("extends: étude 1.yaml", "extends itself"),
        ("extends: quik", "presets are"),
        ("inputs: [{format: geant4, paths: [gone.csv]}]", "inputs.0.paths.0.*gone.csv does not"),
        ("systematics: {width: {up: {with_scale: 2}}}", "systematics.*`width_scale`"),
        ("tune: {space: {epochz: {choice: [1]}}}", "tune.space.*`epochs`"),
        ("a: &a [*a]", "not valid YAML"),
    ],
)
def test_a_wrong_study_is_refused_with_its_key(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_study(study_in(tmp_path, text))


def test_a_small_file_cannot_expand_without_end(tmp_path):
    lines = ["a0: &a0 [1, 1]"] + [f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]" for i in range(1, 60)]
    with pytest.raises(InputError, match="expands"):
        load_study(study_in(tmp_path, "\n".join(lines)))


def test_overrides_reach_nested_keys_lists_and_dotted_names():
    changes = ["train.epochs=3", "samples.1.events=1e3", "detector.width_scale=1.05"]
    study = load_study("quick", [*changes, "tune.space.augmentation.stretch={uniform: [0, 0.5]}"])
    assert (study.train.epochs, study.samples[1].events) == (3, 1000)
    assert study.detector.width_scale == 1.05
    assert study.tune.space["augmentation.stretch"].uniform == (0, 0.5)
    assert study.samples[0] == load_study("quick").samples[0]


def test_a_range_replaces_an_inherited_one_of_another_kind(tmp_path):
    text = "extends: quick\ntune:\n  space:\n    width: null\n"
    text += "    learning_rate: {log_uniform: null, choice: [0.1]}"
    space = load_study(study_in(tmp_path, text)).tune.ranges
    assert space["learning_rate"].extremes == (0.1,)
    assert "width" not in space


def test_paths_start_at_the_study_file(tmp_path):
    (tmp_path / "a.csv").touch()
    study = load_study(study_in(tmp_path, "inputs: [{format: geant4, paths: a.csv}]"))
    assert study.inputs[0].paths == (str(tmp_path / "a.csv"),)


def test_checking_a_study_imports_nothing_heavy():
    code = (
        "import sys, acnn_ray.cli; acnn_ray.load_study('xenonnt'); acnn_ray.load_study('cuore');"
        "print(sorted({'ray', 'torch', 'numba', 'scipy', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
