"""Downloads, from a server on loopback."""

import http.server
import socket
import ssl
import threading

import pytest
import trustme

import fdsl_gen
from sketch_builder import download
from sketch_builder.catalogue import catalogue
from sketch_builder.cli import main
from tests.support import binary, flip_byte, registered, scribbles, serving

FILES = {"police car.bin": binary(scribbles(9))}
BUILD = ("--classes", "police car", "--train-per-class", 5, "--test-per-class", 2, "--base-url")


@pytest.fixture(autouse=True)
def small_official_file(monkeypatch):
    monkeypatch.setitem(catalogue(), "policecar", registered("police car", FILES["police car.bin"]))
    monkeypatch.setattr(download.time, "sleep", lambda seconds: None)


def test_a_file_is_fetched_once_and_again_when_damaged(call):
    with serving(FILES) as (address, requests):
        assert call(main, *BUILD, address)[0] == call(main, *BUILD, address)[0] == 0 and len(requests) == 1
        flip_byte(download.cache_folder() / "quickdraw/police car.bin", 40)
        assert call(main, *BUILD, address)[0] == 0 and len(requests) == 2
    assert len(fdsl_gen.load("sketches")) == 5


@pytest.mark.parametrize("fault", ["cut", "silent cut", "page", 503])
def test_a_bad_answer_is_retried_and_never_kept(call, fault):
    with serving(FILES, [fault] * (download.ATTEMPTS + 2)) as (address, _):
        status, _, err = call(main, *BUILD, address)
        assert status == 1 and "police car.bin can't be downloaded" in err
        assert not list(download.cache_folder().glob("quickdraw/*"))
        assert call(main, *BUILD, address)[0] == 0


def test_without_a_network_it_says_which_files_to_put_where(call):
    with serving({}) as (address, requests):
        assert "answered 404" in call(main, *BUILD, address)[2] and len(requests) == 1
    status, _, err = call(main, *BUILD, address)
    assert (
        status == 1
        and "can't be reached" in err
        and str(download.cache_folder()) in err
        and err.endswith("police car.bin\n")
    )


def test_an_untrusted_certificate_is_named_with_a_way_out_that_works(call, monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + FILES["police car.bin"])

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"https://127.0.0.1:{server.server_port}"
        status, _, err = call(main, *BUILD, address)
        assert status == 1 and "certificate is not trusted" in err and "REQUESTS_CA_BUNDLE" in err
        authority.cert_pem.write_to_path("ours.pem")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", "ours.pem")
        assert call(main, *BUILD, address)[0] == 0
        server.shutdown()


def test_a_connection_that_times_out_is_tried_again_with_more_patience(call, monkeypatch):
    waits, connect = [], socket.socket.connect

    def slow_at_first(connection, address):
        waits.append(connection.gettimeout())
        if len(waits) < download.ATTEMPTS:
            raise TimeoutError
        connect(connection, address)

    monkeypatch.setattr(socket.socket, "connect", slow_at_first)
    with serving(FILES) as (address, _):
        assert call(main, *BUILD, address)[0] == 0
    assert waits == sorted(set(waits)) and len(waits) == download.ATTEMPTS
