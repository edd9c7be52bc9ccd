"""The GPUs that a recipe can name. Ids are from AMD's node labeller, capacities from ROCm's GPU specifications."""

from typing import NamedTuple

GIB = 2**30
GPUS_PER_NODE = 8


class Gpu(NamedTuple):
    name: str
    architecture: str
    memory_bytes: int
    compute_units: int
    device_ids: tuple[str, ...]


GPUS = {
    gpu.name: gpu
    for gpu in (
        Gpu("MI300X", "gfx942", 192 * GIB, 304, ("74a1", "74a9", "74b5", "74bd")),
        Gpu("MI325X", "gfx942", 256 * GIB, 304, ("74a5", "74b9")),
        Gpu("MI350X", "gfx950", 288 * GIB, 256, ("75a0", "75b0")),
        Gpu("MI355X", "gfx950", 288 * GIB, 256, ("75a3", "75b3")),
    )
}
CPU = "cpu"
GPU_NAMES = (*GPUS, CPU)
