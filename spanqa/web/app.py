"""The page's server. It stores nothing: the browser holds the texts, and sends them to be asked."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from flask import Flask, Response, render_template, request
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.serving import make_server, select_address_family

from spanqa.documents.library import Library
from spanqa.documents.readers import (
    FILE_SIZE_LIMIT,
    SUFFIXES,
    check_file_size,
    read_stream,
)
from spanqa.errors import UserError, require
from spanqa.inference.reader import Reader
from spanqa.web.results import render_answers

CONTENT_POLICY = "default-src 'self'; style-src-attr 'unsafe-inline'; img-src data:"


@contextmanager
def serve_page(reader: Reader, host: str, port: int) -> Iterator[str]:
    """Yield the page's URL."""
    try:
        listener = socket.create_server((host, port), family=select_address_family(host, port))
    except OSError:
        raise UserError(
            f"Cannot listen on {host}:{port}. Choose another --port or --host."
        ) from None
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # It would log every file's name.
    with listener:
        server = make_server(host, port, build_app(reader), threaded=True, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        finally:
            server.shutdown()


def build_app(reader: Reader) -> Flask:
    """Both POST routes need a content type that another site's page cannot send."""
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = FILE_SIZE_LIMIT

    @lru_cache(maxsize=2)
    def build_library(*documents: tuple[str, str]) -> Library:
        return reader.index(dict(documents))

    @app.get("/")
    def get_page() -> str:
        return render_template("page.html", suffixes=SUFFIXES)

    @app.post("/read")
    def read_upload() -> dict[str, object]:
        require(request.mimetype == "application/octet-stream", "Send the file's bytes.")
        name, skipped = request.args["name"], list[str]()
        check_file_size(request.content_length or 0, name)
        return {"text": read_stream(request.stream, name, skipped), "skipped": skipped}

    @app.post("/ask")
    def answer_question() -> dict[str, object]:
        match request.json:
            case {"question": str(question), "documents": dict(documents)} if all(
                isinstance(text, str) for text in documents.values()
            ):
                require(documents, "There is no text yet. Paste some, or add a file.")
                return {"html": render_answers(reader, question, build_library(*documents.items()))}
        raise UserError("Send a question, and documents as texts by name.")

    @app.errorhandler(UserError)
    @app.errorhandler(RequestEntityTooLarge)
    def describe_error(error: Exception) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    @app.after_request
    def add_content_policy(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = CONTENT_POLICY
        return response

    return app
