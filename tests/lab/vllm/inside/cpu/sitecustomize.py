"""Fill two gaps in Triton 3.9's interpreter that vLLM's kernels fall into."""

import gc

# Importing vLLM makes millions of objects and little garbage.
gc.set_threshold(200_000, 20, 100)


def mend_interpreter():
    import triton.language as tl
    from triton.language.extra import libdevice
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    operate = InterpreterBuilder.binary_op

    def operate_with_boolean_comparisons(*arguments):
        result = operate(*arguments)
        return TensorHandle(result.data, tl.int1) if result.data.dtype == bool else result

    # A comparison keeps its operands' type, and is then refused as a mask.
    InterpreterBuilder.binary_op = operate_with_boolean_comparisons
    # libdevice has no interpreted form.
    libdevice.log1p = lambda value: tl.log(value + 1.0)


mend_interpreter()
