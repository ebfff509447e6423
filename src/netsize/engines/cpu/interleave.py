"""A kernel that interleaves the rows of a pack's nets into one array. In NumPy that takes longer than an epoch."""

from llvmlite import ir

from netsize.engines.codegen.ir_builder import FLOAT_POINTER, INT64, FunctionBuilder, interleave_vectors


def generate_interleave_ir(network_count: int, lane_count: int) -> str:
    """Define `interleave(destination, size, *sources)`, which sets destination[index, net] to sources[net][index]."""
    source_types = {f"source{net}": FLOAT_POINTER for net in range(network_count)}
    builder = FunctionBuilder(ir.Module(), "interleave", destination=FLOAT_POINTER, size=INT64, **source_types)
    destination, size, *sources = builder.arguments.values()
    vectorized_size = size & -lane_count
    with builder.for_range(0, vectorized_size, lane_count) as index:
        vectors = [(source + index).load(lane_count) for source in sources]
        for vector_index, vector in enumerate(interleave_vectors(vectors)):
            (destination + index * network_count + vector_index * lane_count).store(vector)
    with builder.for_range(vectorized_size, size) as index:
        for net, source in enumerate(sources):
            (destination + index * network_count + net).store((source + index).load())
    builder.emit_return()
    return str(builder.module)
