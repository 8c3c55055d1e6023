"""A memory is found however the need is spelt, inflected or padded."""

import pytest
from support.history import sql

from afterword.text.small_talk import is_small_talk
from afterword.text.tokenize import terms


@pytest.fixture(params=["keywords", "model"])
def store(request, library):
    if request.param == "model":
        request.getfixturevalue("with_model")

    def store(*texts):
        for text in texts:
            library.remember(text)
        return library

    return store


def test_polite_endings_are_no_subject(store):
    library = store("マイグレーションは金曜日に実行しないでください", "ログはLokiに送られています")
    assert library.context("はい、続けてください").hits == ()
    assert library.context("アプリケーションのアイコンを変えてください").hits == ()
    assert "金曜日" in library.context("マイグレーションを実行してください").text


@pytest.mark.parametrize(
    "filler",
    [
        "ありがとうございます",
        "네, 계속 진행해 주세요",
        "Да, продолжай, пожалуйста",
        "sí, continúa por favor",
        "oui, vas-y merci",
        "ja, mach bitte weiter",
        "ok, pode continuar",
        "va bene, grazie",
        "نعم، شكرا",
        "ठीक है, धन्यवाद",
    ],
)
def test_filler_is_small_talk_until_it_has_a_subject(filler):
    assert is_small_talk(filler)
    assert not is_small_talk(f"{filler} Kafka")


@pytest.mark.parametrize("subject", ["テストして", "배포해 주세요", "도커 세션", "собери образ"])
def test_a_short_request_is_not_filler(subject):
    assert not is_small_talk(subject)


def test_russian_words_match_in_any_inflection_and_prepositions_never(store):
    library = store(
        "Миграции нельзя запускать по пятницам",
        "Картинки уменьшает отдельный воркер",
        "Для тестов нужно, чтобы был запущен Docker",
    )
    assert library.recall("добавь миграцию для заказов")[0].text.startswith("Миграции")
    assert terms("для") == []


@pytest.mark.parametrize(
    ("memory", "other", "query"),
    [
        ("Los pedidos se facturan por la noche", "Los logs van a Loki", "facturar un pedido"),
        ("Les factures sont générées la nuit", "Les logs vont à Loki", "générer"),
        ("Die Rechnungen werden nachts erzeugt", "Die Logs sind in Loki", "wo ist die Rechnung"),
        ("As migrações não rodam na sexta", "Os logs vão para o Loki", "rodar"),
        ("Le fatture sono generate di notte", "I log sono su Loki", "una fattura"),
        ("الترحيلات ممنوعة يوم الجمعة", "السجلات في Loki", "ترحيل"),
        ("तालिकाओं को शुक्रवार को न बदलें", "लॉग Loki में हैं", "तालिका"),
    ],
)
def test_other_languages_inflections_match_by_keyword(library, memory, other, query):
    library.remember(memory)
    library.remember(other)
    assert [hit.text for hit in library.recall(query)] == [memory]


@pytest.mark.parametrize(
    "typo", ["meilisaerch", "meiliserch", "meillisearch", "meilisearxh", "emilisearch"]
)
def test_a_typo_finds_the_memory_and_the_message(store, past, typo):
    library = store("Search is backed by Meilisearch", "Mail is sent through Postmark")
    assert library.recall(typo)[0].text == "Search is backed by Meilisearch"
    library.forget(library.recall("meilisearch")[0].id)
    past.session("We tried Meilisearch for the catalogue", "Lunch is at noon")
    assert "We tried Meilisearch" in library.recall(typo)[0].text


def test_a_typo_in_an_ending_is_corrected_and_a_short_word_is_not(library):
    library.remember("Migrations run on the patch server")
    assert [len(library.recall(x)) for x in ("migraitons", "migraton", "batch")] == [1, 1, 0]


@pytest.mark.parametrize("query", ["pgx 5.4.1", "pgx v5.4.1", "pgx@V5.4.1"])
def test_a_version_matches_with_and_without_its_v(store, query):
    broken = "Upgrading pgx to v5.4.1 breaks batch inserts"
    library = store(broken, "Upgrading pgx to v5.4.3 fixes the pooler error")
    assert library.recall(query)[0].text == broken
    assert library.context(query).hits[0].text == broken


@pytest.mark.usefixtures("with_model")
def test_a_trigger_is_matched_by_meaning_and_its_vectors_go_with_it(library):
    text, prompt = "Use Clock.now(), never the system's time.", "has this coupon lapsed?"
    memory = library.remember(text).record
    library.remember("Logs go to Loki", triggers=["where can I read production output"])
    assert library.context(prompt).hits == ()
    library.update(memory.id, triggers=["check whether a voucher is expired", "add a deadline"])
    assert [hit.text for hit in library.context(prompt).hits] == [text]
    assert library.context("write a haiku about autumn").hits == ()
    library.purge(memory.id)
    assert sql(library, "SELECT count(*) FROM memory_part_vectors") == [(1,)]


def test_a_technical_term_is_no_other_languages_stop_word(library):
    library.remember("Mail goes through SES, and the CI runs du")
    queries = ("ses", "why is ci red", "du", "pourquoi la CI est lente", "où sont ses clés")
    assert [len(library.recall(each)) for each in queries] == [1, 1, 1, 1, 0]


@pytest.mark.parametrize("query", ["EIN", "ein", "what is our ein", "AoS", "LA office"])
def test_a_name_that_is_a_stop_word_elsewhere_is_found(library, query):
    library.remember("The EIN is filed in LA, in the AoS folder")
    assert len(library.recall(query)) == 1


def test_a_real_word_one_error_from_another_injects_nothing(library):
    library.remember("The contact form posts to Zendesk")
    library.remember("Search is backed by Meilisearch")
    assert library.context("update the contract").hits == ()
    assert "Meilisearch" in library.context("restart meilisaerch").text
