"""What a target holds that its module for the browser does not, beside what `calls.py` finds as it builds."""

from collections.abc import Iterator, Sequence
from typing import Any

from gust import RawKernel
from gust_cli import discovery
from gust_cli.forms import Forms, _uses, bindings_of, result_of, translations_of
from gust_cli.targets import Target
from gust_cli.web.calls import Call, Omission, is_private

_IN_A_PIPELINE = "put it in a function that is marked `@gust.pipeline`"
# By how `Forms.unseen` starts its description.
_MADE_BY_A_RUN = {
    "the kernels that": "call that function at the top level of the module, and give each kernel a name there",
}


def omissions_of(target: Target, calls: Sequence[Call], *, has_pipelines: bool) -> Iterator[Omission]:
    forms = Forms()
    mapped = [use.owner for module in target.modules for use in _uses(module, forms) if use.method]
    inlined = {function.origin for call in calls for form in call.forms for function in form.kernel.functions}
    made = {
        getattr(origin, "__qualname__", "").rpartition(".<locals>")[0].rpartition(".")[2] for origin in inlined
    }
    for name, helper in discovery.helpers(target).items():
        if helper in mapped or helper not in inlined:
            yield from _unmapped(name, helper)
    for name in discovery.actors(target):
        remedy = "write a `@gust.kernel` that takes a buffer of messages, and call it from the page"
        yield Omission(name, "a page has no ring kernels", remedy)
    for name in discovery._named(target, lambda value: isinstance(value, RawKernel)):
        remedy = "declare its work with `@gust.slang_function`, and call that from a `@gust.kernel`"
        yield Omission(name, "a page has no `RawKernel`", remedy)
    if has_pipelines:
        return  # They hold all that they run, or else the build fails.
    for what in sorted(forms.unseen - {f"the kernels that {factory} makes" for factory in made}):
        remedy = next(
            (text for start, text in _MADE_BY_A_RUN.items() if what.startswith(start)), _IN_A_PIPELINE
        )
        yield Omission(what, "such code takes its form as Python runs, and a page has no Python", remedy)


def _unmapped(name: str, helper: Any) -> Iterator[Omission]:
    translations = translations_of(helper)
    if is_private(name):
        yield Omission(name, "its name starts with `_`", "rename it, and it becomes a map")
    elif any(result_of(helper, types) is None for types in bindings_of(translations)):
        yield Omission(
            name, "a page's map must have a result", "return a value, or call it from a `@gust.kernel`"
        )
