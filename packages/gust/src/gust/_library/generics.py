"""The sets of types that one body can serve."""

from typing import TypeVar

from gust._types import f32, f64, i32, i64, u32, u64

Float = TypeVar("Float", f32, f64)
Signed = TypeVar("Signed", i32, i64)
Unsigned = TypeVar("Unsigned", u32, u64)
Integer = TypeVar("Integer", i32, i64, u32, u64)
Number = TypeVar("Number", f32, f64, i32, i64, u32, u64)
