"""A turn's later triggers reuse its prompt's vector."""

from afterword.embedding.encoder import Encoder

PROMPT = "Move the invoices to the new billing cluster"


def test_a_prompt_is_embedded_once_until_a_purge(library, with_model, monkeypatch):
    embedded, submit = [], Encoder.submit

    def record(encoder, text, **limits):
        embedded.append(text)
        return submit(encoder, text, **limits)

    library.remember("The billing cluster listens on port 8443")
    other = library.remember("Fonts are bundled")
    monkeypatch.setattr(Encoder, "submit", record)
    library.context(PROMPT)
    library.context_at("first call", ["ls billing"], request=PROMPT)
    assert embedded == [PROMPT, "ls billing"]

    library.purge(other.id)
    library.context("Make the heading bold")
    library.context_at("first call", ["ls invoices"], request=PROMPT)
    assert embedded[-2:] == ["ls invoices", PROMPT]
