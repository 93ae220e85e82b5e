"""What `rocm-ep explain` finds. Nodes, kernels and partitions refer to each other by position."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Value:
    name: str
    type: str
    shape: tuple[int | str | None, ...] | None


@dataclass
class NodeReport:
    name: str  # "#12" for the unnamed node at that position in the file
    op_type: str
    provider: str
    reason: str | None  # why it is not on the GPU
    inputs: tuple[str, ...]  # constants apart
    outputs: tuple[Value, ...]
    partition: int = -1
    kernels: list[int] = field(default_factory=list)  # none if the compiler settles it: shapes and constants


@dataclass(frozen=True)
class KernelReport:
    partition: int
    family: str
    symbols: tuple[str, ...]  # several where the inputs' sizes choose among tilings
    nodes: tuple[int, ...]


@dataclass(frozen=True)
class PartitionReport:
    provider: str
    nodes: int
    kernels: int = 0
    waits: int = 0  # the times that the host stops for a size or a condition that the GPU computes
    weights_bytes: int = 0
    working_bytes: int | None = None  # inputs, outputs and intermediate values at their peak
    working_is_exact: bool = False  # else it is a lower bound, as some sizes depend on data
    note: str | None = None


@dataclass(frozen=True)
class Copy:
    value: str
    partition: int
    direction: str  # "to the GPU" or "to the host"
    bytes: int | None


@dataclass(frozen=True)
class Report:
    model: str
    target: str
    inputs: tuple[Value, ...]
    outputs: tuple[str, ...]
    nodes: tuple[NodeReport, ...]  # those that an output needs, Constants apart, with functions inlined
    partitions: tuple[PartitionReport, ...]
    kernels: tuple[KernelReport, ...]
    copies: tuple[Copy, ...]
