"""The inputs that kernels are tested on."""
