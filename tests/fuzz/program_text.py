"""Writes an ML Program as the `model.mil` and `coremldata.bin` of a compiled model."""

import struct

import numpy as np
from coremltools.proto import MIL_pb2

DTYPES = {"fp16": "f2", "fp32": "f4", "int8": "i1", "uint32": "u4"}


def element(tensor_type):
    return MIL_pb2.DataType.Name(tensor_type.dataType).lower().replace("float", "fp")


def type_text(value_type):
    kind = value_type.WhichOneof("type")
    if kind == "listType":
        return f"list<{type_text(value_type.listType.type)}, ?>"
    if kind == "stateType":
        return f"state<{type_text(value_type.stateType.wrappedType)}>"
    tensor = value_type.tensorType
    sizes = [str(d.constant.size) if d.HasField("constant") else "?" for d in tensor.dimensions]
    return f"tensor<{element(tensor)}, [{', '.join(sizes)}]>" if sizes else element(tensor)


def scalars(value):
    if value.immediateValue.HasField("list"):
        return [each for item in value.immediateValue.list.values for each in scalars(item)]
    tensor = value.immediateValue.tensor
    kind = tensor.WhichOneof("value")
    values = getattr(tensor, kind).values if kind else []
    if kind == "bytes":
        values = np.frombuffer(values, DTYPES.get(element(value.type.tensorType), "u1")).tolist()
    return [f'"{each}"' if kind == "strings" else str(each).lower() for each in values]


def literal(value):
    content = f"[{', '.join(scalars(value))}]"
    if value.HasField("blobFileValue"):
        path, offset = value.blobFileValue.fileName, value.blobFileValue.offset
        content = f'BLOBFILE(path = string("{path}"), offset = uint64({offset}))'
    return f"{type_text(value.type)}({content})"


def variables(named):
    return ", ".join(f"{type_text(each.type)} {each.name}" for each in named)


def operation_text(operation):
    arguments = ", ".join(
        f"{key} = ({', '.join(each.name or literal(each.value) for each in given.arguments)})"
        for key, given in sorted(operation.inputs.items())
    )
    attributes = ", ".join(
        f"{key} = {literal(value)}"
        for key, value in sorted(operation.attributes.items())
        if key != "name"
    )
    blocks = " ".join(f"block{block_text(each, each.inputs)}" for each in operation.blocks)
    results = f"{variables(operation.outputs)} = " if operation.outputs else ""
    return f"{results}{operation.type}({arguments})[{attributes}]{blocks and f'{{{blocks}}}'};\n"


def block_text(block, inputs):
    operations = "".join(map(operation_text, block.operations))
    return f"({variables(inputs)}) {{\n{operations}}} -> ({', '.join(block.outputs)});"


def function_text(name, function):
    body = function.block_specializations[function.opset]
    return f"func {name}<{function.opset}>{block_text(body, function.inputs)}"


def program_text(model):
    functions = "".join(function_text(*each) for each in sorted(model.mlProgram.functions.items()))
    return f"program(1.3) {{\n{functions}}}".encode()


def compiled_header(model):
    description = model.description.SerializeToString()
    return struct.pack("<28xQB31xQ", 0, model.specificationVersion, len(description)) + description
