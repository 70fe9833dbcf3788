"""Downloads, from a server on loopback."""

import pytest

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
