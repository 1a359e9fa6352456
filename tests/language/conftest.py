import pytest

from gust_macros import translate


@pytest.fixture
def translations(monkeypatch):
    """Has an item for each translation that the test causes."""
    made, original = [], translate._translated

    def counted(source, *arguments):
        if not source.function.__module__.startswith("gust"):
            made.append(source.function.__name__)
        return original(source, *arguments)

    monkeypatch.setattr(translate, "_translated", counted)
    return made
