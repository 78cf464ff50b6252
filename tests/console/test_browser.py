"""The console in Chromium, against real servers. In one file, the browser starts only once."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
import torch
import transformers
from playwright.sync_api import expect

from galvan import Engine, defaults
from tests import models
from tests.results_page import store_shop
from tests.servers import held, serving, wait_until
from tests.slides import slides

RANKINGS = {
    "Keyword": {"mode": "keyword"},
    "Dense": {"mode": "dense"},
    "Hybrid": {"mode": "hybrid"},
    "Reranked": {"rerank": True},
}
MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"


@pytest.fixture
def http(engine, tmp_path):
    with serving(engine, tmp_path / "data", token_ids=False) as client:
        yield client


def visit(page, http, view):
    page.goto(f"{http.base_url}/ui#{view}")


def click_link(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def upload_file(page, name, text):
    with page.expect_file_chooser() as chooser:
        press(page, "Choose files")
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": text.encode()})
    return page.get_by_role("article", name=name).first


def store(http, documents):
    http.put("/v1/collections/notes").raise_for_status()
    http.post("/v1/collections/notes/documents", json={"documents": documents}).raise_for_status()


def search(page, query):
    page.get_by_label("Query").fill(query)
    page.keyboard.press("Enter")


def is_dense_search(request):
    return '"dense"' in (request.post_data or "")


def region(page, name):
    return page.get_by_role("region", name=name)


def copy_curl(page, action):
    press(page, f"Copy as curl: {action}")
    expect(page.locator("#curl-status")).to_contain_text("Copied.")
    command = page.evaluate("navigator.clipboard.readText()")
    page.keyboard.press("Escape")
    return command


def run_shell(command, folder, **variables):
    variables |= {"PATH": os.environ["PATH"]}
    run = subprocess.run(
        ["bash", "-ec", command], cwd=folder, env=variables, capture_output=True, check=True
    )
    return run.stdout


def test_from_a_dropped_file_to_a_filtered_search(page, http, engine):
    visit(page, http, "search")
    click_link(page, "Add a file")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    rows = [f"{i},{text},{2020 + i % 4}" for i, text in enumerate(models.sentences(12))]
    dragged = page.evaluate_handle(
        """text => {
            const dragged = new DataTransfer();
            dragged.items.add(new File([text], "notes.csv"));
            return dragged;
        }""",
        "\n".join(["id,text,year", *rows, "12,,2020"]),
    )
    job = page.get_by_role("article", name="notes.csv")
    with held(engine.embedder()):
        page.dispatch_event("#drop", "drop", {"dataTransfer": dragged})
        expect(job.get_by_role("status")).to_have_text("running")
        expect(job.get_by_role("progressbar")).to_be_visible()
    expect(job).to_contain_text("12 added · 1 rejected")
    job.get_by_text("Why 1 row").click()
    expect(job.get_by_role("listitem")).to_contain_text("Line 14")

    press(job, "Search notes")
    expect(page.get_by_label("Query")).to_be_focused()
    page.get_by_text("Filters").click()
    press(page, "Add a condition")
    expect(page.locator("#fields option")).to_have_text(["year", "$id", "$title"])
    page.keyboard.type("year")
    page.get_by_label("Test").select_option("is at least")
    page.get_by_label("Value").fill("2021")
    page.get_by_label("as JSON").fill('{"year": {"$ne": 2022}}')
    query = " ".join(models.WORDS[10:25])
    search(page, query)
    for name, fields in RANKINGS.items():
        body = {"query": query, "k": 5, "filter": {"year": {"$in": [2021, 2023]}}} | fields
        hits = http.post("/v1/collections/notes/search", json=body).json()["hits"]
        assert hits
        expect(region(page, name).locator("h3")).to_have_text([hit["id"] for hit in hits])
        passages = [hit["passages"][0]["text"] for hit in hits]
        expect(region(page, name).locator("mark")).to_have_text(passages)

    page.set_viewport_size({"width": 340, "height": 700})
    for view in ("Search", "Files", "Words", "ELECTRA", "Server"):
        click_link(page, view)
        expect(page.locator(f"#{view.lower()}-view .body")).to_be_visible()
        expect(page.locator(".loading:visible")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, view


def test_markup_is_text_and_the_best_passage_is_marked_after_emoji(page, http):
    text = "\n\n".join(["🙂 " * 30, *models.sentences(12), f"zebra {MARKUP}", "🙂 the end"])
    row = {"id": f"a/b?{MARKUP}", "title": "<b>x</b>", "text": text, MARKUP: MARKUP}
    visit(page, http, "files")
    job = upload_file(page, "<img src=x>.jsonl", json.dumps(row))
    press(job, "Search notes")
    search(page, "zebra")
    card = region(page, "Keyword").get_by_role("listitem")
    expect(card).to_contain_text(f"{MARKUP}: {MARKUP}")
    title = card.get_by_role("button", name="<b>x</b>", exact=True)
    title.focus()
    page.keyboard.press("Enter")

    body = {"query": "zebra", "mode": "keyword"}
    [hit] = http.post("/v1/collections/notes/search", json=body).json()["hits"]
    assert hit["passages"][0]["start"] > 60
    assert page.locator("#reader mark").text_content() == hit["passages"][0]["text"]
    assert page.locator("#reader .match").all_text_contents() == ["zebra"]
    assert page.locator(".document").text_content() == text
    assert page.locator(":is(main, dialog) :is(img, script, b)").count() == 0
    assert page.title() == "Search · Galvan"
    page.keyboard.press("Escape")
    expect(title).to_be_focused()


def test_a_results_page_with_highlights_facets_groups_and_similar_documents(page, http):
    store_shop(http)
    page.set_viewport_size({"width": 340, "height": 700})
    visit(page, http, "search")
    search(page, "zebra")
    keyword = region(page, "Keyword")
    expect(keyword.locator(".match")).to_have_text(["zebra"])
    expect(keyword.locator("mark")).to_have_text(re.compile("^… .{20,40}<b>zebra</b>$"))

    page.locator("#options summary").click()
    page.get_by_label("Facets").fill("shop, tags")
    page.get_by_label("Lowest cosine").fill("1")
    search(page, "cat")
    hybrid = region(page, "Hybrid")
    expect(page.locator("#option-count")).to_have_text("2")
    expect(region(page, "Counts")).to_contain_text("The hybrid search matches 3 documents.")
    expect(page.get_by_role("group", name="shop").get_by_role("button")).to_have_text(
        ["a 2", "7 1"]
    )
    expect(region(page, "Dense")).to_contain_text("No document is close enough in meaning.")
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    press(page, "7 1")  # It is the text "7", and another document has the number.
    expect(hybrid.locator("h3")).to_have_text(["pets/3"])
    expect(page.get_by_role("button", pressed=True)).to_be_focused()
    page.keyboard.press("Enter")
    expect(hybrid.locator("h3")).to_have_count(3)

    page.get_by_label("Group by").fill("shop")
    page.get_by_label("Dense share").fill("0.25")
    page.get_by_label("feedback").check()
    page.get_by_label("exclusions").check()
    search(page, "cat -green")
    expect(hybrid.locator("h3")).to_have_count(1)
    command = copy_curl(page, "Hybrid search")
    assert '"feedback":true,"weight":0.25' in command
    page.get_by_label("Group by").fill("")
    page.get_by_label("Lowest cosine").fill("")
    search(page, "red")
    press(keyword, "Similar to Red")
    hits = http.post("/v1/collections/shop/search", json={"like": ["pets/1"]}).json()["hits"]
    expect(page.locator("#results h2")).to_have_text(["Dense"])
    expect(page.locator(".hit h3")).to_have_text([hit["title"] or hit["id"] for hit in hits])
    press(page, "Clear")
    expect(page.get_by_text("Type a query")).to_be_visible()


def test_documents_are_listed_by_any_condition(page, http):
    store_shop(http)
    visit(page, http, "search")
    page.get_by_label("Results").select_option("3")
    page.locator("#options summary").click()
    page.get_by_label("Sort a listing").fill("-$id")
    press(page, "List the documents")
    titles = page.locator(".hit h3")
    expect(titles).to_have_text(["town/1", "pets/3", "Blue"])
    press(page, "Show more")
    expect(titles).to_have_text(["town/1", "pets/3", "Blue", "Red"])
    expect(page.locator("#results h2")).to_have_text("4 documents")

    page.get_by_text("Filters").click()
    press(page, "Add a condition")
    for field, test, value, expected in [
        ("$id", "starts with", "town", ["town/1"]),
        ("shop", "starts with", "7", ["pets/3"]),
        ("tags", "has all of", "x", ["town/1", "pets/3"]),
        ("tags", "has all of", "y, x", ["pets/3"]),
        ("$title", "is", "Red", ["Red"]),
    ]:
        page.get_by_label("Field", exact=True).fill(field)
        page.get_by_label("Test").select_option(test)
        page.get_by_label("Value").fill(value)
        page.keyboard.press("Enter")
        expect(titles).to_have_text(expected)


def test_a_card_shows_its_passages_page_and_heading_as_text(page, http):
    http.put("/v1/collections/notes")
    deck = slides(("Cats", "red cat"), (MARKUP, "blue zebra"))
    http.post("/v1/collections/notes/jobs?filename=deck.pptx", content=deck).raise_for_status()
    wait_until(lambda: http.get("/v1/collections/notes").json()["documents"])
    visit(page, http, "search")
    search(page, "zebra")
    expect(region(page, "Keyword").locator(".location")).to_have_text(f"Page 2 · {MARKUP}")


def test_a_failed_job_is_retried_with_an_option_and_another_is_cancelled(
    page, http, engine, tmp_path
):
    visit(page, http, "files")
    page.get_by_label("Its language").fill("de")
    failed = upload_file(page, "a.csv", "abstract\ncat\n")
    expect(page.locator("#collections td").first).to_have_text("notes de")
    expect(failed.get_by_role("alert")).to_contain_text("--text-field")
    page.get_by_text("Reading options").click()
    page.get_by_label("--text-field").fill("abstract")
    expect(upload_file(page, "a.csv", "abstract\ncat\n")).to_contain_text("1 added")
    with held(engine.embedder()):
        job = upload_file(page, "b.csv", "abstract\ndog\n")
        press(job, "Cancel")
        expect(job.get_by_role("status")).to_have_text("cancelled")
    page.once("dialog", lambda question: question.accept())
    press(page, "Delete notes")
    expect(page.locator("#collections")).to_have_text("None yet")
    press(page, "Add sample notes")
    expect(page.get_by_role("article", name="sample.jsonl")).to_contain_text("16 added")
    assert b'"state":' in run_shell(copy_curl(page, "index sample.jsonl"), tmp_path)


def test_failed_jobs_and_overwritten_documents_are_always_shown(page, http):
    visit(page, http, "files")
    expect(upload_file(page, "bad.csv", "abstract\ncat\n")).to_contain_text("failed")
    for n in range(21):
        http.post(f"/v1/collections/notes/jobs?filename={n}.csv", content=f"id,text\n1,cat {n}")
    expect(page.get_by_role("article", name="20.csv")).to_contain_text("overwrote 1 document")
    expect(page.get_by_role("article", name="bad.csv")).to_be_visible()


def test_a_late_reply_shows_nothing_that_is_out_of_date(page, http, engine):
    store(http, [{"id": id_, "text": "the cat"} for id_ in ("", ".", "a")])
    visit(page, http, "search")
    with held(engine.embedder()):
        with page.expect_request(is_dense_search):
            search(page, "dog")
        with page.expect_event("requestfailed"):
            search(page, "cat")
        expect(region(page, "Keyword").get_by_role("listitem")).to_have_count(3)
    store(http, [{"id": "a", "text": "a red dog"}])
    for name, shown, marks in [("a", "a red dog", 0), (".", "cannot ask", 0), ("Untitled", "", 1)]:
        press(region(page, "Keyword"), name)
        expect(page.locator("#reader-body :is(.document, .empty)")).to_contain_text(shown)
        expect(page.locator("#reader mark")).to_have_count(marks)
        page.keyboard.press("Escape")

    click_link(page, "Files")
    expect(page.get_by_role("button", name="Delete notes", exact=True)).to_be_visible()
    stale_list = http.get("/v1/collections").json()
    polls = []
    page.route("**/v1/collections", lambda route, _: polls.append(route), times=1)
    while not polls:
        page.wait_for_timeout(20)
    page.once("dialog", lambda question: question.accept())
    press(page, "Delete notes")
    expect(page.locator("#collections")).to_have_text("None yet")
    with page.expect_request("**/v1/*"):  # By its next request, the page has read the late reply.
        polls[0].fulfill(json=stale_list)
    assert page.locator("#collections").text_content() == "None yet"


def test_words_are_compared_by_mouse_and_keyboard(page, http, embedder_folder):
    first = "🙂 river bank"
    second = "🙂🙂 money, cats bank"
    encoder = embedder_folder.with_name("encoder")
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    model = transformers.AutoModel.from_pretrained(encoder)

    def vector(text, word):
        tokens = tokenizer(text, return_tensors="pt")
        start = text.index(word)
        positions = {tokens.char_to_token(offset) for offset in range(start, start + len(word))}
        return model(**tokens).last_hidden_state[0, list(positions)].mean(0).detach()

    def check(word, text, side, other, words):
        expect(page.get_by_role("button", pressed=True)).to_have_text(word)
        line = page.locator(".sentence").nth(side)
        assert line.locator(".token span").all_text_contents() == words
        cosines = [torch.cosine_similarity(vector(text, word), vector(other, w), 0) for w in words]
        shown = list(map(float, line.locator("small").all_text_contents()))
        np.testing.assert_allclose(shown, cosines, atol=0.0051)
        colours = "tokens => tokens.map(token => getComputedStyle(token).backgroundColor)"
        assert len(set(line.locator(".token").evaluate_all(colours))) > 1

    visit(page, http, "words")
    page.get_by_label("First sentence").fill(first)
    page.get_by_label("Second sentence").fill(second)
    page.keyboard.press("Enter")
    press(page, "river")
    check("river", first, 1, second, ["money", "cats", "bank"])
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    check("cats", second, 0, first, ["river", "bank"])


def test_electra_shows_each_tokens_probability_of_replacement(page, http, heads):
    text = "🙂 the cats <b> sat"
    tokens = transformers.AutoTokenizer.from_pretrained(heads["electra"])(text, return_tensors="pt")
    model = transformers.ElectraForPreTraining.from_pretrained(heads["electra"])
    expected = 100 * model(**tokens).logits[0, 1:-1].sigmoid().detach()
    visit(page, http, "electra")
    expect(page.locator("#electra-form option")).to_have_text(["electra"])
    page.get_by_role("textbox", name="Text").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator(".token span")).to_have_text(
        ["🙂", "the", "cat", "s", "<", "b", ">", "sat"]
    )
    labels = page.locator(".token small").all_text_contents()
    shown = [int(label.strip("%")) for label in labels]
    np.testing.assert_allclose(shown, expected, atol=0.51)


def test_the_server_view_follows_the_queue(page, http, engine):
    visit(page, http, "server")
    expect(page.locator("#models strong")).to_have_text(list(engine.models))
    queue = region(page, "Queue").locator("b")
    expect(queue).to_have_text("0")
    http.put("/v1/collections/notes")
    texts = set(models.sentences(200))
    rows = "\n".join(["text", *texts])
    tokens = sum(len(text.split()) + 2 for text in texts)
    with held(engine.embedder()):
        http.post("/v1/collections/notes/jobs?filename=a.csv", content=rows)
        expect(queue).not_to_have_text("0")
    expect(queue).to_have_text("0")
    throughput = region(page, "Tokens a second")
    expect(throughput.locator('i[style="height: 100%;"]')).to_be_visible()
    expect(throughput.locator("p")).to_have_text(f"{tokens:,} computed in all")


def test_the_key_is_asked_for_and_kept_out_of_curl(page, engine, tmp_path):
    secret = "clé-secrète"
    query = "cat'; touch ran; '$(touch ran)` \\ \" \u202e\x9b 🙂"
    settings = {"api_keys": (secret,), "read_keys": ("read",), "token_ids": False}
    name = "it's $(touch ran)\x1b.txt"
    folder = tmp_path / "files"
    folder.mkdir()
    (folder / name).write_text("dog")

    def enter(key):
        expect(page.get_by_role("textbox", name="API key")).to_be_focused()
        page.keyboard.insert_text(key)
        page.keyboard.press("Enter")

    with serving(engine, tmp_path / "data", **settings) as http:
        visit(page, http, "files")
        enter("wrong")
        expect(page.get_by_text("refused that key")).to_be_visible()
        page.keyboard.press("Escape")
        expect(page.get_by_role("alert")).to_contain_text("needs an API key")
        press(page, "API key")
        enter("read")
        upload_file(page, "a.txt", "cat")
        expect(page.get_by_role("alert")).to_contain_text("a.txt: This API key is read-only.")
        press(page, "API key")
        enter(secret)
        job = upload_file(page, name, "cat")
        expect(job).to_contain_text("1 added")
        upload = copy_curl(page, f"index {name}")

        press(job, "Search notes")
        with page.expect_response(lambda reply: is_dense_search(reply.request)) as dense_reply:
            search(page, query)
        dense = copy_curl(page, "Dense search")
        assert (
            json.loads(run_shell(dense, folder, GALVAN_API_KEY=secret)) == dense_reply.value.json()
        )
        assert b'"state":' in run_shell(upload, folder, GALVAN_API_KEY=secret)
        assert [file.name for file in folder.iterdir()] == [name]
        assert (upload + dense).replace("\n", "").isprintable()
        assert secret not in upload + dense + page.url + page.content()

        press(page, "API key")
        with page.expect_navigation():
            press(page, "Forget the key")
        expect(page.get_by_role("textbox", name="API key")).to_be_focused()
        assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_loading_errors_and_missing_models(page, embedder_folder, heads, tmp_path):
    with Engine(embedder_folder, heads["tagger"]) as engine:
        with serving(engine, tmp_path, token_ids=False) as http:
            store(http, [{"text": "cat"}])
            page.emulate_media(color_scheme="dark")
            visit(page, http, "electra")
            expect(page.locator("body")).to_have_css("background-color", "rgb(16, 22, 21)")
            for hint in ("galvan pretrain", "google/electra-small-discriminator", *defaults.MODELS):
                expect(page.locator("#electra-view .empty")).to_contain_text(hint)

            click_link(page, "Search")
            with held(engine.embedder()):
                search(page, "dog")
                expect(region(page, "Keyword")).to_contain_text("No document has these words")
                expect(region(page, "Dense").get_by_role("status")).to_have_text("Loading…")
            expect(region(page, "Dense").locator("mark")).to_have_text("cat")
            expect(region(page, "Reranked")).to_contain_text("No reranker is served")
            page.get_by_text("Filters").click()
            for filter_json, message in [("{", "not valid JSON"), ('{"a": {"$near": 1}}', "$near")]:
                page.get_by_label("as JSON").fill(filter_json)
                page.keyboard.press("Enter")
                expect(page.get_by_role("alert").first).to_contain_text(message)
        press(region(page, "Dense"), "Try again")
        expect(region(page, "Dense")).to_contain_text("The server did not answer")
