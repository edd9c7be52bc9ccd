"""Stands in for AMD's management library, so that vLLM's own detection finds eight Instinct GPUs."""

import os
from types import SimpleNamespace

GPUS = 8
MODELS = {  # architecture, PCI device id, GiB
    "MI300X": ("gfx942", "0x74a1", 192),
    "MI325X": ("gfx942", "0x74a5", 256),
    "MI350X": ("gfx950", "0x75a0", 288),
    "MI355X": ("gfx950", "0x75a3", 288),
}
MODEL = os.environ["LAB_GPU"]
ARCHITECTURE, DEVICE_ID, GIB = MODELS[MODEL]
XGMI = 2

AmdSmiMemoryType = SimpleNamespace(VRAM=0)


class AmdSmiException(Exception):
    pass


def _answer(value):
    return lambda *_: value


amdsmi_init = amdsmi_shut_down = _answer(None)
amdsmi_get_processor_handles = _answer(list(range(GPUS)))
amdsmi_get_gpu_memory_total = _answer(GIB * 2**30)
amdsmi_get_gpu_device_uuid = "lab-gpu-{}".format
amdsmi_topo_get_link_type = _answer({"hops": 1, "type": XGMI})
amdsmi_topo_get_numa_node_number = _answer(0)
amdsmi_get_gpu_asic_info = _answer(
    {
        "market_name": f"AMD Instinct {MODEL}",
        "device_id": DEVICE_ID,
        "target_graphics_version": ARCHITECTURE,
    }
)
