"""The XLA options that we need even inside a user's own `jax.jit`, where no option of ours can reach."""

import os

VECTOR_BITS = 512
# The gradient of a spin model that depends on mass has over 96 operands, and is five to ten times slower when split.
# Unasked, XLA also leaves half of each AVX-512 register idle.
_FLAGS = {
    "xla_cpu_max_fusion_operands": "--xla_backend_extra_options=xla_cpu_max_fusion_operands=1024",
    "xla_cpu_prefer_vector_width": f"--xla_cpu_prefer_vector_width={VECTOR_BITS}",
}


def add_xla_flags() -> None:
    """Those that the user has not set. XLA reads its flags once, when JAX first computes."""
    flags = os.environ.get("XLA_FLAGS", "").strip()
    names_a_file = flags and not flags.startswith("-")
    if not names_a_file:
        os.environ["XLA_FLAGS"] = " ".join(
            [*(flag for name, flag in _FLAGS.items() if name not in flags), flags]
        ).strip()
