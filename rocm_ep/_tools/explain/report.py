"""What `rocm-ep explain` finds. Nodes, subgraphs, kernels and partitions refer to each other by position."""

import enum
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ValueReport:
    name: str
    type: str
    shape: tuple[int | str | None, ...] | None


@dataclass
class NodeReport:
    name: str  # "#12" for the unnamed node at that position in the file, and "#12/body/3" for one within it
    op_type: str
    provider: str
    reason: str | None  # why it is not on the GPU
    inputs: tuple[str, ...]  # constants apart; each is the value of that name in the nearest graph around
    outputs: tuple[ValueReport, ...]
    partition: int = -1
    kernels: list[int] = field(default_factory=list)  # none if the compiler settles it: shapes and constants
    is_named: bool = True  # else `name` is its position
    subgraph: int | None = None  # the one that holds it; None in the main graph
    captures: tuple[str, ...] = ()  # those of `inputs` that only its subgraphs read
    cause: int | None = None  # the node that keeps it off the GPU: itself, or one within the same If, Loop or Scan


class Taken(enum.StrEnum):
    POSSIBLY = "possibly"
    NEVER = "never"  # with inputs of the shapes that the model declares
    NOT_WITH_THESE_SHAPES = "not with these shapes"


@dataclass
class SubgraphReport:
    node: int  # the If, Loop or Scan that holds it
    attribute: str
    inputs: tuple[ValueReport, ...]
    arguments: tuple[str | None, ...]  # the node's input behind each of `inputs`; None if omitted or constant
    outputs: tuple[str, ...]  # constants apart
    taken: Taken = Taken.POSSIBLY


@dataclass(frozen=True)
class LaunchReport:
    partition: int
    family: str
    symbols: tuple[str, ...]  # several where the inputs' sizes choose among tilings
    nodes: tuple[int, ...]  # with each inner node, those that hold it


@dataclass(frozen=True)
class PartitionReport:
    provider: str
    nodes: int  # at every depth
    kernels: int = 0
    waits: int = 0  # the times that the host stops for a size or a condition that the GPU computes
    weights_bytes: int = 0
    working_bytes: int | None = None  # inputs, outputs and intermediate values at their peak
    working_is_exact: bool = False  # else it is a lower bound, as some sizes depend on data
    note: str | None = None


@dataclass(frozen=True)
class CopyReport:
    value: str
    partition: int
    direction: str  # "to the GPU" or "to the host"
    bytes: int | None


@dataclass(frozen=True)
class Explanation:
    model: str
    target: str
    inputs: tuple[ValueReport, ...]
    outputs: tuple[str, ...]
    # Those that an output needs, Constants apart, with functions inlined. The main graph's come first.
    nodes: tuple[NodeReport, ...]
    partitions: tuple[PartitionReport, ...]
    kernels: tuple[LaunchReport, ...]
    copies: tuple[CopyReport, ...]
    subgraphs: tuple[SubgraphReport, ...]

    def fused_in(self, kernel: LaunchReport) -> list[NodeReport]:
        """Its nodes, without those that only hold others of them."""
        around = (self.nodes[node].subgraph for node in kernel.nodes)
        holders = {self.subgraphs[subgraph].node for subgraph in around if subgraph is not None}
        return [self.nodes[node] for node in kernel.nodes if node not in holders]
