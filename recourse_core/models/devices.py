"""Where torch computes."""

from recourse_core.errors import InputError


def torch_device(choice: str) -> str:
    """What a job's `device` means on this machine."""
    if choice == "cpu":
        return choice
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if choice == "cuda":
        raise InputError(f"device: torch {torch.__version__} finds no CUDA device here; use `auto` or `cpu`")
    return "cpu"
