"""Gives each lifetime of a WGSL variable a variable of its own.

Slang reuses one variable for values that are never alive together, such as the counters of two loops. FXC takes
a variable to differ between invocations everywhere if it does anywhere, and then refuses a barrier in the other
loop. Slang writes one statement a line, and each brace alone on its line.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

_FUNCTION = re.compile(r"^fn .*\n\{\n(?:(?!\}$).*\n)*\}$", re.MULTILINE)
_DECLARATION = re.compile(r"var (\w+) : ([^=]+);$")
_ASSIGNMENT = re.compile(r"(\w+) = ")
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_OTHER_FLOW = re.compile(r"(switch|loop|while|for|else if)\b")
_LOOP = "for(;;)"


def separate(wgsl: str) -> str:
    has_barrier = "workgroupBarrier()" in wgsl
    return _FUNCTION.sub(lambda function: _separated(function[0]), wgsl) if has_barrier else wgsl


def _separated(function: str) -> str:
    lines = function.split("\n")
    texts = [line.strip() for line in lines]
    if (sources := _predecessors(texts)) is None:
        return function
    declared = {found[1]: at for at, text in enumerate(texts) if (found := _DECLARATION.match(text))}
    reads, writes = defaultdict(list), {name: {at} for name, at in declared.items()}
    for at, text in enumerate(texts):
        if _DECLARATION.match(text):
            continue
        if (assigned := _ASSIGNMENT.match(text)) and assigned[1] in declared:
            writes[assigned[1]].add(at)
            text = text[assigned.end() :]
        for name in declared.keys() & _NAME.findall(text):
            reads[name].append(at)
    # The new name of a variable as a line reads it, and as it assigns it.
    read_as: dict[int, dict[str, str]] = defaultdict(dict)
    written_as: dict[int, str] = {}
    more: dict[int, str] = defaultdict(str)
    for name, home in declared.items():
        lifetimes = _lifetimes(reads[name], writes[name], sources)
        # The one that begins at the declaration keeps the name.
        others = [each for each in lifetimes if home not in each[1]]
        for number, (reading, writing) in enumerate(others if len(lifetimes) > 1 else ()):
            new = f"gust_life{number}_{name.lstrip('_')}"
            more[home] += "\n" + lines[home].replace(name, new, 1)
            written_as.update(dict.fromkeys(writing, new))
            for at in reading:
                read_as[at][name] = new
    for at, line in enumerate(lines):
        start = line.index(" = ") if _ASSIGNMENT.match(texts[at]) else 0
        target = (
            line[:start].replace(line[:start].strip(), written_as[at]) if at in written_as else line[:start]
        )
        lines[at] = target + _renamed(line[start:], read_as[at]) + more[at]
    return "\n".join(lines)


def _renamed(text: str, names: dict[str, str]) -> str:
    return _NAME.sub(lambda found: names.get(found[0], found[0]), text) if names else text


def _lifetimes(
    reads: Iterable[int], writes: set[int], sources: list[list[int]]
) -> list[tuple[set[int], set[int]]]:
    """The lines that read each lifetime, and those that assign it. Reads of one assignment are joined."""
    found: list[tuple[set[int], set[int]]] = []
    for read in reads:
        reading, writing, seen, pending = {read}, set[int](), set[int](), list(sources[read])
        while pending:
            if (at := pending.pop()) in writes:
                writing.add(at)
            elif at not in seen:
                seen.add(at)
                pending += sources[at]
        for other in [each for each in found if each[1] & writing]:
            found.remove(other)
            reading, writing = reading | other[0], writing | other[1]
        found.append((reading, writing))
    return found


def _predecessors(texts: list[str]) -> list[list[int]] | None:
    """The lines that may run just before each one, or None if there is a statement that this does not know."""
    ends: dict[int, int] = {}
    opened: list[int] = []
    loop_of: dict[int, int] = {}
    for at, text in enumerate(texts):
        if text == "{":
            opened.append(at - 1)
        elif text == "}":
            ends[opened.pop()] = at
        elif "{" in text or "}" in text or (text != _LOOP and _OTHER_FLOW.match(text)):
            return None
        elif text in ("break;", "continue;"):
            loop_of[at] = next(head for head in reversed(opened) if texts[head] == _LOOP)
    heads = {end: head for head, end in ends.items()}
    sources: list[list[int]] = [[] for _ in texts]
    for at, text in enumerate(texts[:-1]):
        targets = [at + 1]
        if text.startswith("if(") and at in ends:
            targets.append(ends[at] + 1)
        elif at in loop_of:
            targets = [ends[loop_of[at]] + 1 if text == "break;" else loop_of[at]]
        elif at in heads and texts[heads[at]] == _LOOP:
            targets = [heads[at]]
        elif at in heads and texts[at + 1] == "else":
            targets = [ends[at + 1] + 1]
        for target in targets:
            sources[target].append(at)
    return sources
