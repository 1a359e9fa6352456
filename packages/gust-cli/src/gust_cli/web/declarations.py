"""Writes the TypeScript declarations. Every name of the user's is a quoted key, so none can clash or escape."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gust_cli.web.bundle import HEADER, literal, runtime_text
from gust_cli.web.calls import Call
from gust_cli.web.types import Json

# A longer fixed array is declared with no length.
_LONGEST_TUPLE = 16
_BUFFERS = ("Uniform", "Flat", "Buffer2D", "Buffer3D", *["BufferND"] * 5)


def declarations_text(record: Json, calls: Sequence[Call]) -> str:
    docs = {call.name: _comment(call.doc) for call in calls}
    enums = [each for each in record["types"] if "members" in each]
    tables = {
        "interface Elements": map(_element, record["types"]),
        "interface Formats": (f"{literal(f['name'])}: {' | '.join(f['arrays'])};" for f in record["formats"]),
        "interface Kernels": (docs[each["name"]] + _kernel(each) for each in record["kernels"]),
        "interface Maps": (docs[each["name"]] + _map(each) for each in record["maps"]),
        "interface Pipelines": (_comment(each["doc"]) + _pipeline(each) for each in record["pipelines"]),
        "const enums:": (f"readonly {literal(each['name'])}: {_members(each)};" for each in enums),
    }
    blocks = [f"export {heading} {{\n{_indented(lines)}}}\n" for heading, lines in tables.items()]
    return "\n".join([HEADER, *blocks, runtime_text("index.d.ts")])


def _indented(entries: Iterable[str]) -> str:
    return "".join(f"  {line}\n" for entry in entries for line in entry.split("\n"))


def _comment(doc: str) -> str:
    lines = doc.replace("*/", "*\\/").encode(errors="replace").decode().splitlines()
    return "".join(["/**\n", *(f" * {line}".rstrip() + "\n" for line in lines), " */\n"]) if lines else ""


def _of(generic: str, name: str) -> str:
    return f"{generic}<{literal(name)}>"


def _members(record: Json) -> str:
    return _object(f"readonly {literal(each['name'])}: {each['value']}" for each in record["members"])


def _object(fields: Iterable[str]) -> str:
    return f"{{ {'; '.join(fields)} }}"


def _element(record: Json) -> str:
    value = _value(record)
    return f"{literal(record['name'])}: {{ value: {value}; data: {record['array'] or f'({value})[]'} }};"


def _value(record: Json) -> str:
    if "members" in record:
        return " | ".join(str(member["value"]) for member in record["members"]) or "never"
    parts = {part["key"]: f'Elements[{literal(part["type"])}]["value"]' for part in record["parts"]}
    match record["kind"]:
        case "bool":
            return "boolean"
        case "int" | "uint" | "float":
            return "bigint" if record["scalar"] in ("i64", "u64") else "number"
        case "option":
            return f"{parts['value']} | null"
        case "result":
            return f"{{ ok: true; value: {parts['value']} }} | {{ ok: false; error: {parts['error']} }}"
        case "sampler":
            return '{ filter?: "nearest" | "linear"; address?: "clamp" | "repeat" }'
        case "struct" | "complex":
            return _object(f"{literal(key)}: {part}" for key, part in parts.items())
        case "array" if len(parts) > _LONGEST_TUPLE:
            return f"{parts[0]}[]"
    return f"[{', '.join(parts.values())}]"


def _argument(call: Json, index: int) -> str:
    slots = [shader["slots"][index] for shader in call["shaders"]]
    if formats := sorted({slot["format"] for slot in slots if slot.get("format")}):
        return " | ".join(_of("Texture", each) for each in formats)
    rank = slots[0]["rank"]
    return _of("Value" if rank is None else _BUFFERS[rank], slots[0]["type"])


def _arguments(call: Json, argument: Callable[[int], str]) -> str:
    parameters = enumerate(call["parameters"])
    return _object(
        f"{literal(p['name'])}{'?' if 'otherwise' in p else ''}: {argument(i)}" for i, p in parameters
    )


def _kernel(call: Json) -> str:
    extent = "number" if call["shaders"][0]["isPixel"] else "Extent"
    optional = "?" * all("otherwise" in parameter for parameter in call["parameters"])
    arguments = _arguments(call, lambda index: _argument(call, index))
    return f"{literal(call['name'])}(extent: {extent}, args{optional}: {arguments}): Promise<void>;"


def _map(call: Json) -> str:
    def argument(index: int) -> str:
        parameter = call["parameters"][index]
        either = f"{_of('Value', parameter['type'])} | {_of('Flat', parameter['type'])}"
        return _argument(call, index) if parameter["isBuffer"] else either

    def results(generic: str) -> str:
        items = ", ".join(_of(generic, name) for name in call["results"])
        return f"[{items}]" if call["isTuple"] else items

    name, arguments = literal(call["name"]), _arguments(call, argument)
    return (
        f"{name}(args: {arguments}): Promise<{results('Data')}>;\n"
        f"{name}<O extends {results('Flat')}>(args: {arguments}, out: O): Promise<O>;"
    )


def _pipeline(pipeline: Json) -> str:
    def argument(index: int) -> str:
        parameter = pipeline["parameters"][index]
        if parameter["format"]:
            return _of("Texture", parameter["format"])
        if (shape := parameter["shape"]) is None:
            return _of("Value", parameter["type"])
        # A flat array will do where it leaves at most one length to be worked out.
        is_flat = sum(not isinstance(each, int) for each in shape) <= 1
        return _of("Flat" if is_flat else _BUFFERS[min(len(shape), 4)], parameter["type"])

    outcomes = [each for each in pipeline["outcomes"] if each[0] != "error"]
    host, resident = (" | ".join(dict.fromkeys(_result(each, on) for each in outcomes)) for on in (False, True))
    optional = "?" * all("otherwise" in parameter for parameter in pipeline["parameters"])
    arguments = f"[args{optional}: {_arguments(pipeline, argument)}]"
    return f"readonly {literal(pipeline['name'])}: Pipeline<{arguments}, {host}, {resident}>;"


def _result(outcome: Sequence[Any], is_resident: bool) -> str:
    match outcome:
        case "array", _, element, None, shape:
            if is_resident or len(shape) == 1:
                return _of("GpuVec" if is_resident else "Data", element)
            return _object([f"data: {_of('Data', element)}", f"shape: [{', '.join(['number'] * len(shape))}]"])
        case "array", _, _, texture, _:
            return _of("GpuTexture" if is_resident else "Picture", texture)
        case "tuple", items:
            return f"[{', '.join(_result(each, is_resident) for each in items)}]"
        case "object", items:
            return _object(f"{literal(key)}: {_result(each, is_resident)}" for key, each in items)
        case "constant", value:
            return "undefined" if value is None else "boolean" if isinstance(value, bool) else "string"
    return str(outcome[0])
