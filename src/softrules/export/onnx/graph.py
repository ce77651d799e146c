"""An ONNX graph, built a node at a time."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, ValueInfoProto, helper, numpy_helper

# The first opset with RegexFullMatch, and the IR version of the same release, ONNX 1.15.
_OPSET, _IR_VERSION = 20, 9


class Graph:
    """A value is identified by its name. Any other input of a node becomes a constant."""

    def __init__(self, reserved: set[str]) -> None:
        self._names = (name for i in count() if (name := f"v{i}") not in reserved)
        self._cache: dict[object, str] = {}
        self._graph = GraphProto(name="softrules")

    def add_input(self, name: str, dtype: Any) -> str:
        self._graph.input.append(_describe_tensor(name, dtype, ["n", 1]))
        return name

    def add_output(self, name: str, value: str, dtype: Any, shape: Sequence[int | str]) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_describe_tensor(name, dtype, shape))

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Return the name of the node's result. An identical node is added only once."""
        names = [x if isinstance(x, str) else self._add_constant(x) for x in inputs]
        key = (operator, *names, *attributes.items())
        if key not in self._cache:
            self._cache[key] = result = next(self._names)
            # ONNX Runtime 1.20 names fused nodes after these, and rejects duplicate names.
            node = helper.make_node(operator, names, [result], result, **attributes)
            self._graph.node.append(node)
        return self._cache[key]

    def serialize_model(self, metadata: dict[str, str]) -> bytes:
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=_IR_VERSION)
        model.producer_name = "softrules"
        helper.set_model_props(model, metadata)
        return model.SerializeToString()

    def _add_constant(self, value: Any) -> str:
        """Return the constant's name. An array keeps its dtype, and other numbers are doubles."""
        array = value if isinstance(value, np.ndarray) else np.array(value, float)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._cache:
            self._cache[key] = name = next(self._names)
            self._graph.initializer.append(numpy_helper.from_array(array, name))
        return self._cache[key]


def _describe_tensor(name: str, dtype: Any, shape: Sequence[int | str]) -> ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)
