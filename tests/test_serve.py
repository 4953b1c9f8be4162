"""The web page, in headless Chromium at desktop and phone widths."""

import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from spanqa import UserError
from spanqa.args import ServeArgs
from spanqa.web.app import build_app, serve_page
from tests.helpers import MILL, ROOT, UNRELATED, WHO_BUILT, filler, save_pdf, words

MARKUP = "<img src=x onerror=document.title=1><b>bold</b> ${document.title=2} {{7}} `**a**`"
WHEN_BUILT = "When was the Dunmere mill built?"

expect.set_options(timeout=30_000)


def find_free_port():
    with socket.create_server((ServeArgs.host, 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def url(reader):
    with serve_page(reader, ServeArgs.host, find_free_port()) as url:
        yield url


@pytest.fixture(params=[1280, 390])
def page(browser, url, request):
    page, faults = browser.new_page(viewport={"width": request.param, "height": 700}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
    page.goto(url)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param
    page.close()
    assert not faults


def ask(page, question, text=None):
    """Return the newest result."""
    if text is not None:
        page.get_by_label("Text", exact=True).fill(text)
    page.get_by_label("Question").fill(question)
    page.get_by_role("button", name="Ask").click()
    return page.locator("article").first


def test_it_is_private_by_default_and_names_a_busy_port(url, reader):
    assert urlsplit(url).hostname == "127.0.0.1"
    with (
        pytest.raises(UserError, match="another --port"),
        serve_page(reader, ServeArgs.host, urlsplit(url).port),
    ):
        pass


def test_a_form_on_another_site_cannot_post_and_bad_requests_are_named(reader):
    client = build_app(reader).test_client()
    assert client.post("/ask", data="{}", content_type="text/plain").status_code == 415
    assert client.post("/read?name=a.txt", data="a", content_type="text/plain").status_code == 400
    assert "error" in client.post("/ask", json={"question": "?", "documents": {"a": []}}).json


def test_sigterm_ends_the_command():
    command = [
        sys.executable,
        *words("-m spanqa serve --load_path bundled --port", find_free_port()),
    ]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as server:
        first_line = server.stdout.readline()
        server.send_signal(signal.SIGTERM)
        assert first_line.startswith(b"Serving http://127.0.0.1") and server.wait(60) == 0


def test_the_example_is_answered_on_the_screen(page):
    page.get_by_role("button", name="Try an example").click()
    expect(page.locator(".verdict h3")).to_be_in_viewport()
    expect(page.locator(".verdict")).to_contain_text("estimate of the chance")


def test_every_question_keeps_its_answer_and_survives_a_reload(page):
    held = []
    page.route("**/ask", lambda route: held.append(route))
    ask(page, WHO_BUILT, MILL)
    ask(page, UNRELATED)  # While the first is still unanswered.
    expect(page.locator("article")).to_contain_text(["Reading…"] * 2)
    page.unroute("**/ask")
    expect(page.locator(".verdict h3")).to_have_text(["No answer", "Edith Marlow"])
    page.reload()
    expect(page.locator("article h2")).to_have_text([UNRELATED, WHO_BUILT])
    expect(page.get_by_label("Text", exact=True)).to_have_value(MILL)
    expect(page.locator(".withheld")).to_contain_text(["Withheld guess"])
    expect(page.locator(".withheld .sentence")).to_have_text(MILL)
    answered = page.locator("article").last
    expect(answered.locator(".alternatives tr")).to_have_count(4)
    expect(answered.locator(".attention mark")).to_have_text(["Edith", "Marlow"])

    expect(ask(page, " ")).to_contain_text("The question is blank")
    expect(ask(page, WHO_BUILT, "")).to_contain_text("no text yet")


def test_files_are_added_one_by_one_and_the_sources_are_shown(page, tmp_path):
    (tmp_path / "latin.txt").write_bytes("café".encode("cp1252"))
    name = f"{'long' * 30}.pdf"
    for path in (tmp_path / "latin.txt", save_pdf(tmp_path / name, filler(1)[0], MILL)):
        page.locator("input[type=file]").set_input_files(path)
    expect(ask(page, WHEN_BUILT)).to_contain_text(f"{name}, page 2")
    expect(page.locator("#file-list")).to_contain_text("latin.txt is not UTF-8")

    page.reload()
    page.get_by_label("Text", exact=True).fill(MILL.replace("1840", "1777"))
    expect(page.locator("#sources")).to_have_text(f"Asking: pasted text, {name}")
    page.get_by_role("checkbox", name=name).uncheck()
    expect(ask(page, WHEN_BUILT).locator("h3")).to_have_text("1777")


def test_text_is_never_markup(page):
    result = ask(page, f"{WHO_BUILT} <i>", MILL.replace("York", f"York {MARKUP}"))
    expect(result).to_contain_text(MARKUP)
    assert page.locator("#results :is(img, i, strong, code, .sentence b)").count() == 0
    assert page.title() == "spanqa"
