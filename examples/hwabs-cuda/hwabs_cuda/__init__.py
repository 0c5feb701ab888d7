"""An hwabs backend for NVIDIA GPUs. It has no API of its own: name the target `cuda`."""
