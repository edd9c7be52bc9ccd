"""The part of vLLM's CPU extension that small dense models call, built from the released source.

The whole extension needs oneDNN and a long build. This takes about a minute.
"""

import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.lab.vllm.packages import python_of, run

HEAD_SIZES = [64, 128]
SMALL_KERNELS = ["utils", "cpu_isa", "activation", "layernorm", "pos_encoding", "sampling_kernels"]
FLAGS = [
    *("-std=gnu++20", "-O1", "-w", "-fPIC", "-fopenmp", "-mavx2", "-mf16c", "-Icsrc", "-Icsrc/cpu"),
    *("-DNDEBUG", "-DVLLM_CPU_EXTENSION", "-DVLLM_NUMA_DISABLED", "-DPy_LIMITED_API=3"),
    "-DTORCH_EXTENSION_NAME=_C_AVX2",
]
INPUTS = repr((HEAD_SIZES, SMALL_KERNELS, FLAGS))

# vLLM falls back to torch when a oneDNN kernel raises, so an unbuilt kernel must raise, not crash.
UNBUILT = """#include <stdexcept>
extern "C" void unbuilt() { throw std::runtime_error("the test lab does not build this kernel"); }
"""


def build(root):
    print("Building vLLM's CPU kernels", file=sys.stderr)
    source, python = root / "source", python_of(root)
    site, headers = (_python_path(python, name) for name in ("purelib", "include"))
    _generate_attention_dispatch(source / "csrc/cpu", python)
    objects = _compile(source, [headers, f"{site}/torch/include"])
    library = _link(source, objects, f"{site}/torch/lib")
    # vLLM chooses a file name by the processor, and AVX2 code runs on each that the lab accepts.
    for name in ("_C", "_C_AVX2", "_C_AVX512"):
        shutil.copyfile(library, f"{site}/vllm/{name}.abi3.so")


def _python_path(python, name):
    return run(python, "-c", f"import sysconfig; print(sysconfig.get_path({name!r}))").strip()


def _generate_attention_dispatch(folder, python):
    generator = folder / "generate_cpu_attn_dispatch.py"
    text = generator.read_text()
    for name, sizes in (("HEAD_DIMS_32", HEAD_SIZES), ("HEAD_DIMS_16", [])):
        text = re.sub(rf"(?m)^{name} = .*$", f"{name} = {sizes}", text)
    generator.write_text(text)
    run(python, generator, cwd=folder)


def _compile(source, includes):
    # Parsing torch's headers is most of the cost, so the small kernels share one unit.
    (source / "small.cpp").write_text("".join(f'#include "cpu/{k}.cpp"\n' for k in SMALL_KERNELS))
    (source / "unbuilt.cpp").write_text(UNBUILT)
    folders = [*includes, f"{includes[-1]}/torch/csrc/api/include"]
    system = [word for folder in folders for word in ("-isystem", folder)]

    def compile_unit(unit):
        run("g++", *FLAGS, *system, "-c", f"{unit}.cpp", "-o", f"{unit}.o", cwd=source)
        return f"{unit}.o"

    units = ["csrc/cpu/cpu_attn", "small", "csrc/cpu/torch_bindings", "unbuilt"]
    with ThreadPoolExecutor(len(units)) as pool:
        return list(pool.map(compile_unit, units))


def _link(source, objects, torch_libraries):
    library = source / "kernels.so"
    link = ["g++", "-shared", "-fopenmp", "-s", "-o", library, *objects]
    link += [f"-L{torch_libraries}", "-ltorch", "-ltorch_cpu", "-lc10"]
    run(*link, cwd=source)
    unresolved = run("ldd", "-r", library, LD_LIBRARY_PATH=torch_libraries)
    missing = sorted(set(re.findall(r"undefined symbol: (_Z\w+)", unresolved)))
    run(*link, *(f"-Wl,--defsym={symbol}=unbuilt" for symbol in missing), cwd=source)
    return library
