import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock
from support.models import write_tiny_model

from afterword.embedding import dependencies, find_model, install, install_model, model_folder
from afterword.errors import ModelError


@pytest.fixture
def source(tmp_path):
    return write_tiny_model(tmp_path / "source", 1)


@pytest.fixture
def models(tmp_path):
    return tmp_path / "models"


def test_importing_and_looking_load_no_heavy_package(models):
    script = """
import sys, pathlib
from afterword import embedding
assert embedding.runtime_available()
assert embedding.find_model("any/model", pathlib.Path(sys.argv[1])) is None
print(*sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script, models], encoding="utf-8")
    assert not {*dependencies.PACKAGES, "filelock"} & set(output.split())
    assert not models.exists()


def test_an_installed_model_does_not_need_its_source(source, models, open_encoder):
    model = install_model("team/tiny", models, source=source)
    shutil.rmtree(source)
    assert find_model("team/tiny", models) == model == install_model("team/tiny", models)
    assert (model.name, model.dimensions) == ("team/tiny", 32)
    assert len(open_encoder(model).encode(["text"], max_tokens=16, timeout=60)[0]) == 4 * 32
    assert not list(models.rglob("*.safetensors"))
    assert find_model("team-tiny", models) is None


def test_the_id_follows_the_content_and_not_the_name(tiny, source, models):
    assert install_model("../other", models, source=source).id == tiny.id
    assert find_model("../other", models).folder.resolve().is_relative_to(models.resolve())
    (source / "1_Pooling").mkdir()
    (source / "1_Pooling/config.json").write_bytes(b'{"pooling_mode_mean_tokens": true}')
    assert install_model("other", models, source=source).id != tiny.id


def test_both_spellings_of_the_configuration_give_one_model(tiny, tmp_path, models):
    source = write_tiny_model(
        tmp_path / "source",
        1,
        layer_types=["full_attention", "sliding_attention", "full_attention"],
        rope_parameters={
            "full_attention": {"rope_theta": 1000},
            "sliding_attention": {"rope_theta": 10},
        },
        global_attn_every_n_layers=None,
        global_rope_theta=None,
        local_rope_theta=None,
    )
    assert install_model("tiny", models, source=source).id == tiny.id


def test_a_source_replaces_the_model_and_the_old_id_never_gets_its_vectors(
    source, models, open_encoder
):
    old = install_model("tiny", models, source=source)
    new = install_model("tiny", models, source=write_tiny_model(source, 2))
    assert find_model("tiny", models) == new
    assert new.id != old.id
    with pytest.raises(ModelError, match="afterword model install"):
        open_encoder(old).encode(["text"], max_tokens=16, timeout=60)


@pytest.mark.parametrize("file", ["graph.onnx", "embeddings.bin", "../model.json"])
def test_a_model_with_a_short_file_is_not_installed_until_repaired(file, source, models):
    model = install_model("tiny", models, source=source)
    (model.folder / file).write_bytes(b"{")
    assert find_model("tiny", models) is None
    assert install_model("tiny", models, source=source) == find_model("tiny", models) == model


def test_another_builders_model_is_not_installed(tiny, monkeypatch):
    monkeypatch.setattr(model_folder, "BUILDER_VERSION", model_folder.BUILDER_VERSION + 1)
    assert find_model("tiny", tiny.folder.parents[1]) is None


def cut(file, keep):
    return lambda source: (source / file).write_bytes((source / file).read_bytes()[:keep])


def edit(file, **changes):
    def apply(source):
        contents = json.loads((source / file).read_bytes()) | changes
        (source / file).write_text(json.dumps(contents), encoding="utf-8")

    return apply


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "lacks config.json, tokenizer.json, model.safetensors"),
        (cut("config.json", 20), "config.json is damaged"),
        (cut("tokenizer.json", 200), "tokenizer.json is damaged"),
        (cut("model.safetensors", 0), "truncated"),
        (cut("model.safetensors", -4), "truncated"),
        (edit("config.json", model_type="bert"), "not a ModernBERT embedding model"),
        (edit("config.json", architectures=["ModernBertForMaskedLM"]), "ModernBertForMaskedLM"),
        (edit("config.json", hidden_activation="relu"), "activation is relu"),
        (edit("config.json", classifier_pooling="max"), "pooling is max"),
        (edit("config.json", num_attention_heads=5), "do not fit"),
        (edit("config.json", hidden_size=64), "no float tensor"),
        (edit("tokenizer.json", normalizer={"type": "Unheard"}), "does not run here.*Unheard"),
    ],
)
def test_a_bad_source_is_explained_and_the_old_model_stays(damage, message, source, models):
    old = install_model("tiny", models, source=source)
    damage(source)
    with pytest.raises(ModelError, match=message):
        install_model("tiny", models, source=source)
    assert find_model("tiny", models) == old
    assert [path for path in old.folder.parent.iterdir() if path.is_dir()] == [old.folder]


def test_missing_packages_are_named(source, models, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert not dependencies.runtime_available()
    with pytest.raises(ModelError, match=r"not installed: onnxruntime.*AFTERWORD_MODEL=none"):
        install_model("tiny", models, source=source)


def test_a_folder_that_cannot_be_made_is_explained(source, models):
    models.touch()
    with pytest.raises(ModelError, match="permissions"):
        install_model("tiny", models, source=source)


def test_the_wait_for_another_installer_is_bounded(source, models, monkeypatch):
    monkeypatch.setattr(install, "LOCK_SECONDS", 0.01)
    home = model_folder.model_home("tiny", models)
    home.mkdir(parents=True)
    with FileLock(home / "install.lock"), pytest.raises(ModelError, match="Another process"):
        install_model("tiny", models, source=source)


def test_racing_installs_leave_one_working_model(tmp_path, models, open_encoder):
    sources = [write_tiny_model(tmp_path / str(seed), seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda one: install_model("tiny", models, source=one), sources))
    winner = find_model("tiny", models)
    assert [model for model in results if model.folder.exists()] == [winner]
    assert open_encoder(winner).encode(["text"], max_tokens=16, timeout=60)


@pytest.mark.parametrize("dies_before", ["graph.onnx", "model.json"])
def test_a_kill_while_publishing_leaves_the_old_model(dies_before, source, models):
    old = install_model("tiny", models, source=source)
    write_tiny_model(source, 2)
    script = """
import os, sys
from pathlib import Path
from afterword.embedding import install_model
models, source, file = sys.argv[1:]
def die(event, args):
    if event == "os.rename" and args[1].endswith(file):
        os._exit(9)
sys.addaudithook(die)
install_model("tiny", Path(models), source=Path(source))
"""
    assert subprocess.call([sys.executable, "-c", script, models, source, dies_before]) == 9
    assert find_model("tiny", models) == old
    new = install_model("tiny", models, source=source)
    assert [path for path in new.folder.parent.iterdir() if path.is_dir()] == [new.folder]
