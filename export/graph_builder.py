"""Builds ONNX graphs directly from weights.

PyTorch's exporter fixes the traced sequence length in recurrent layers, and cannot fold or share
matrix products as these graphs do.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from agree_decode.runtime.bundle.manifest import Precision

FLOAT, INT32, INT64 = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64
_OPSET_VERSIONS = {"": 18, "com.microsoft": 1}
_IR_VERSION = 10

Value = str  # a tensor's name in the graph
Operand = Value | Tensor | float | list[int]  # every type but `Value` becomes an initializer
Shape = Sequence[int | str]


class GraphBuilder:
    """Accumulates the nodes of one ONNX graph. Operators are named as in NumPy and PyTorch."""

    def __init__(
        self, outer_graph: GraphBuilder | None = None, *, precision: Precision = "float32"
    ) -> None:
        """Start a graph, or a subgraph whose initializers are stored in `outer_graph`.

        With `precision="float16"`, that is the dtype of every tensor that declares no other.
        """
        self._is_compact = precision == "compact"
        self._is_subgraph = outer_graph is not None
        self._float_dtype: int = TensorProto.FLOAT16 if precision == "float16" else FLOAT
        self._name_counter: Iterator[int] = count()
        self._initializers: list[TensorProto] = []
        if outer_graph is not None:
            self._float_dtype = outer_graph._float_dtype
            self._name_counter = outer_graph._name_counter
            self._initializers = outer_graph._initializers
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []
        self._output_names: dict[Value, str] = {}

    @property
    def weight_count(self) -> int:
        return sum(math.prod(initializer.dims) for initializer in self._initializers)

    def add_input(self, name: str, shape: Shape | None, dtype: int | None = None) -> Value:
        """Declare an input at its first use, so that the graph has no unused inputs."""
        self._inputs.setdefault(name, self._make_value_info(name, shape, dtype))
        return name

    def add_output(
        self, name: str, value: Value, shape: Shape | None, dtype: int | None = None
    ) -> None:
        # Rename where possible: onnxruntime runs an Identity as a copy if `value` has other uses.
        is_node_output = any(value in node.output for node in self._nodes)
        if is_node_output and not self._is_subgraph and value not in self._output_names:
            self._output_names[value] = name
        else:
            self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._make_value_info(name, shape, dtype))

    def add_float32_input(self, name: str, shape: Shape) -> Value:
        """Declare a float32 input, and cast it to the graph's float dtype."""
        value = self.add_input(name, shape, FLOAT)
        return value if self._float_dtype == FLOAT else self.op("Cast", value, to=self._float_dtype)

    def gather_rows(self, table: Value, index_name: str, dimension_name: str) -> Value:
        """Gather rows of `table` by the input `index_name`, of shape [`dimension_name`]."""
        return self.op("Gather", table, self.add_input(index_name, [dimension_name], INT64))

    def cast_to_float32(self, value: Value) -> Value:
        """Cast `value` to float32, the dtype in which scores are normalized and summed."""
        return value if self._float_dtype == FLOAT else self.op("Cast", value, to=FLOAT)

    @contextmanager
    def use_float32(self) -> Iterator[None]:
        """Make float32 the default dtype, for operations on the results of `cast_to_float32`."""
        previous_dtype, self._float_dtype = self._float_dtype, FLOAT
        yield
        self._float_dtype = previous_dtype

    def generate_name(self) -> str:
        return f"v{next(self._name_counter)}"

    def op(self, op_type: str, *operands: Operand, **attributes: Any) -> Value:
        """Add a node with one output, and return that output."""
        return self.add_node(op_type, 1, *operands, **attributes)[0]

    def add_node(
        self, op_type: str, output_count: int, *operands: Operand, **attributes: Any
    ) -> list[Value]:
        outputs = [self.generate_name() for _ in range(output_count)]
        inputs = [self._convert_operand(operand) for operand in operands]
        self._nodes.append(
            helper.make_node(op_type, inputs, outputs, f"{op_type}.{outputs[0]}", **attributes)
        )
        return outputs

    def linear(self, value: Value, weight: Tensor, bias: Tensor | None = None) -> Value:
        """Apply a linear layer. `weight` is [out_features, in_features], as in PyTorch."""
        product = self.op("MatMul", value, weight.T)
        return product if bias is None else self.op("Add", product, bias)

    def add(self, value: Value, *addends: Operand) -> Value:
        for addend in addends:
            value = self.op("Add", value, addend)
        return value

    def mean(self, values: Sequence[Value]) -> Value:
        return values[0] if len(values) == 1 else self.op("Mul", self.add(*values), 1 / len(values))

    def concat(self, values: Sequence[Value], axis: int) -> Value:
        return values[0] if len(values) == 1 else self.op("Concat", *values, axis=axis)

    def split(self, value: Value, *sizes: int) -> list[Value]:
        """Split `value` along its last axis."""
        return self.add_node("Split", len(sizes), value, list(sizes), axis=-1)

    def zeros(self, like: Value, width: int) -> Value:
        """Return zeros of shape [len(like), width]."""
        shape = self.op("Concat", self.op("Shape", like, end=1), [width], axis=0)
        return self.op("Expand", 0.0, shape)

    def to_proto(self) -> onnx.GraphProto:
        for node in self._nodes:
            for names in (node.input, node.output):
                names[:] = [self._output_names.get(name, name) for name in names]
        nodes = self._nodes
        initializers = [] if self._is_subgraph else self._initializers
        if self._is_compact:
            cast_nodes, initializers = _convert_to_float16(initializers)
            nodes = cast_nodes + nodes
        inputs = list(self._inputs.values())
        return helper.make_graph(nodes, self.generate_name(), inputs, self._outputs, initializers)

    def serialize(self) -> bytes:
        domains = sorted({node.domain for node in self._nodes})
        opsets = [helper.make_opsetid(domain, _OPSET_VERSIONS[domain]) for domain in domains]
        model = helper.make_model(
            self.to_proto(),
            opset_imports=opsets,
            ir_version=_IR_VERSION,
            producer_name="agree-decode",
        )
        serialized: bytes = model.SerializeToString()
        return serialized

    def _make_value_info(
        self, name: str, shape: Shape | None, dtype: int | None
    ) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, dtype or self._float_dtype, shape)

    def _convert_operand(self, operand: Operand) -> Value:
        """Return the tensor name of `operand`, adding an initializer if it is a constant."""
        if isinstance(operand, str):
            return operand
        if isinstance(operand, Tensor):
            array = operand.detach().contiguous().numpy()
        else:
            array = np.array(operand, np.int64 if isinstance(operand, list) else np.float32)
        if array.dtype == np.float32:
            array = array.astype(helper.tensor_dtype_to_np_dtype(self._float_dtype), copy=False)
        name = self.generate_name()
        self._initializers.append(numpy_helper.from_array(array, name))
        return name


def _convert_to_float16(
    initializers: list[TensorProto],
) -> tuple[list[onnx.NodeProto], list[TensorProto]]:
    """Store float32 matrices as float16. Return the Cast nodes and the new initializers.

    onnxruntime constant-folds the casts back to float32 when it loads the graph.
    """
    cast_nodes, converted_initializers = [], []
    for initializer in initializers:
        if initializer.data_type == FLOAT and len(initializer.dims) > 1:
            name, stored_name = initializer.name, f"{initializer.name}.stored"
            cast_nodes.append(
                helper.make_node("Cast", [stored_name], [name], f"Cast.{name}", to=FLOAT)
            )
            array = numpy_helper.to_array(initializer).astype(np.float16)
            converted_initializers.append(numpy_helper.from_array(array, stored_name))
        else:
            converted_initializers.append(initializer)
    return cast_nodes, converted_initializers
