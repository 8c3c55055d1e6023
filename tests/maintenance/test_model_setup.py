"""Keeping the vectors in step with the model."""

from support.library import import_rows, message, texts
from support.models import write_tiny_model

from afterword.embedding import install_model
from afterword.maintenance import model_setup


def test_another_models_vectors_are_noticed_and_rebuilt(library, tmp_path, monkeypatch):
    runtime = library.workspace.runtime
    monkeypatch.setenv("AFTERWORD_MODEL", "tiny")
    assert library.status().model.installable
    model_setup.install(runtime, write_tiny_model(tmp_path / "first", seed=1), None)
    import_rows(library, {"text": "Staging uses port 8443"}, message("The kiln is hot"))
    assert library.status().unembedded == 0

    second = write_tiny_model(tmp_path / "second", seed=2)
    install_model("tiny", runtime.locations.models_dir, source=second)
    # The memory, the message and its excerpt.
    assert library.status().unembedded == 3
    assert "model install" in {x.name: x.remedy for x in library.doctor()}["model"]
    assert "The kiln is hot" in texts(library.recall("kiln"))

    model_setup.install(runtime, second, None)
    assert library.status().unembedded == 0
    connection = runtime.database._connect()
    assert connection.execute("SELECT count(*) FROM message_vectors").get == 1
