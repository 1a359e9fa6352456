"""The disk cache is a shortcut that can never give a wrong answer or an error."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gust import _cache

pytestmark = pytest.mark.unit


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GUST_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("data", [b"", b"code"])
def test_what_is_stored_comes_back(data):
    assert _cache.load("kind", "a") is None
    _cache.store("kind", "a", data)
    assert _cache.load("kind", "a") == data


def test_a_key_depends_on_where_its_parts_end():
    assert _cache.key("ab", "c") != _cache.key("a", "bc")


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?", lambda b: b + b"e"]
)
def test_a_damaged_entry_is_a_miss(folder, damage):
    _cache.store("kind", "a", b"code")
    entry = folder / "kind" / "a"
    entry.write_bytes(damage(entry.read_bytes()))
    assert _cache.load("kind", "a") is None


def test_an_entry_under_another_key_is_a_miss(folder):
    _cache.store("kind", "a", b"code")
    (folder / "kind" / "a").rename(folder / "kind" / "b")
    assert _cache.load("kind", "b") is None


def test_an_unwritable_folder_is_no_error(folder):
    (folder / "kind").write_text("a file where the folder should be")
    _cache.store("kind", "a", b"code")
    assert _cache.load("kind", "a") is None


def test_readers_see_whole_entries_while_others_write(folder):
    versions = [bytes([number]) * 100_000 for number in range(20)]

    def store_and_load(data):
        _cache.store("kind", "a", data)
        return _cache.load("kind", "a")

    with ThreadPoolExecutor(4) as pool:
        # Windows refuses to open a file while it is being replaced, which is only a miss.
        assert set(pool.map(store_and_load, versions)) - ({None} if sys.platform == "win32" else set()) <= set(
            versions
        )
    assert [path.name for path in (folder / "kind").iterdir()] == ["a"]


def test_dumps_stay_in_their_folder_and_apart(folder, monkeypatch):
    monkeypatch.setenv("GUST_DUMP_DIR", str(folder / "dump"))
    _cache.dump("../same", "slang", "one")
    _cache.dump("../same", "slang", "two")
    assert sorted(path.read_text() for path in (folder / "dump").glob("*.slang")) == ["one", "two"]


def test_the_cache_stays_under_its_cap_and_spares_other_files(folder, monkeypatch):
    monkeypatch.setattr(_cache, "SHARE_BYTES", 5000)
    (folder / "kind").mkdir()
    (notes := folder / "kind" / "a note").write_bytes(bytes(9000))
    keys = [_cache.key(str(number)) for number in range(400)]
    for key in keys:
        _cache.store("kind", key, bytes(968))
    assert sum(path.stat().st_size for path in (folder / "kind").iterdir() if path != notes) == 16 * 5000
    assert notes.exists()


def test_the_entry_that_was_used_longest_ago_goes_first_and_so_do_drafts(folder, monkeypatch):
    monkeypatch.setattr(_cache, "SHARE_BYTES", 2000)
    used, unused, new = (f"{number:064x}" for number in range(3))
    for key in (used, unused):
        _cache.store("kind", key, bytes(968))
    (folder / "kind" / f"{new}.{0:016x}.tmp").write_bytes(b"half")
    for second, path in enumerate(sorted((folder / "kind").iterdir())):
        os.utime(path, (second, second))
    _cache.load("kind", used)
    _cache.store("kind", new, bytes(968))
    assert sorted(path.name for path in (folder / "kind").iterdir()) == [used, new]
