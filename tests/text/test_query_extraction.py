from afterword.text.query_extraction import QueryParts, extract_query

FRAMES = [f'  File "app/{x}/error_{x}{y}.py", line 3, in run' for x in "abcdefgh" for y in "abcdef"]
CAUSE = "psycopg.OperationalError: too many clients already"
REQUEST = "why does the nightly export keep falling over like this?"


def test_a_short_prompt_is_kept_whole():
    assert extract_query(" fix it\n  x = 1 ") == QueryParts("fix it\n  x = 1")


def test_the_request_is_found_before_or_after_what_was_pasted():
    assert extract_query("\n".join([REQUEST, *FRAMES])).request == REQUEST
    assert extract_query("\n".join([*FRAMES, CAUSE, REQUEST])).request == REQUEST
    assert extract_query("\n".join(["导出为什么又失败了", *FRAMES])).request == "导出为什么又失败了"


def test_the_cause_at_the_end_of_a_long_trace_is_kept():
    assert CAUSE in extract_query("\n".join([*FRAMES, CAUSE, REQUEST])).errors


def test_a_log_that_repeats_itself_counts_once():
    log = [f"12:00:{n} ERROR worker {n} timed out" for n in range(500)]
    assert len(extract_query("\n".join([REQUEST, *log])).errors.splitlines()) == 1


def test_a_question_on_the_same_line_as_a_paste_is_kept():
    assert REQUEST in extract_query('{"a":[' + "1," * 5000 + f"2]}} {REQUEST}").text


def test_any_prompt_is_cut_to_a_bounded_part():
    text = extract_query(
        f"{REQUEST}\n" + "x = f(y)\n" * 500_000 + "so what do we do about the pool"
    ).text
    assert text.startswith(f"{REQUEST}\nso what do we do about the pool")
    assert len(text) < 4300
