"""Short ways to write tables of names."""


def family(cuda_prefix: str, hip_prefix: str, stems: str) -> dict[str, str]:
    """Names that differ only in their prefix. `Stem:Other` is one whose stem changes too."""
    return {cuda_prefix + stem.partition(":")[0]: hip_prefix + stem.rpartition(":")[2] for stem in stems.split()}


def constants(cuda_prefix: str, hip_prefix: str, stems: str) -> dict[str, str]:
    """As `family`, where CUDA writes LIKE_THIS and HIP LikeThis."""
    pairs = (stem.partition(":") for stem in stems.split())
    return {cuda_prefix + stem: hip_prefix + (other or stem.title().replace("_", "")) for stem, _, other in pairs}
