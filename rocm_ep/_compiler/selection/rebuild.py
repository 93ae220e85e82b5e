"""Makes a dataflow again, oldest tensor first, and lets a rule replace each. The original does not change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from rocm_ep._compiler.primitives.build import natural_order
from rocm_ep._compiler.primitives.dataflow import Barrier, Branch, Carried, Dataflow, Readback, Region
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.origins import Origins
from rocm_ep._compiler.primitives.rewrite import read, rewrite
from rocm_ep._compiler.primitives.tensor import Evaluation, Map, Output, Tensor, next_serial
from rocm_ep._compiler.primitives.timeline import Opening, timeline
from rocm_ep._compiler.symbolic.checks import Checks
from rocm_ep._compiler.symbolic.indexing import Index


@dataclass(frozen=True)
class NewRegion:
    """The `Scope` in which a rule builds."""

    checks: Checks
    origins: Origins
    first_serial: int = field(default_factory=next_serial)
    barriers: list[Barrier] = field(default_factory=list)

    def nested(self) -> "NewRegion":
        return NewRegion(self.checks.nested(), self.origins)

    def describe(self, problem: str) -> str:
        return problem


# Given the outputs of one primitive, which reads only tensors that the rule has seen, it gives what takes their place.
Replacement = Callable[[NewRegion, Sequence[Tensor]], Sequence[Tensor]]


def rebuild(dataflow: Dataflow, rule: Replacement) -> Dataflow:
    rebuilder = _Rebuilder(dataflow, rule)
    for event in timeline(dataflow.region):
        rebuilder.origins.turn_to(dataflow.origins.of(event.serial))
        rebuilder.add(event)
    return replace(dataflow, region=rebuilder.region(dataflow.region), origins=rebuilder.origins)


class _Rebuilder:
    def __init__(self, dataflow: Dataflow, rule: Replacement) -> None:
        self.origins, self._rule = Origins(dataflow.origins.outermost), rule
        self._open = [NewRegion(dataflow.region.checks.copy(), self.origins, first_serial=0)]
        self._regions = {dataflow.region: self._open[0]}
        self._serials: dict[Barrier, int] = {}
        self._new: dict[Tensor, Tensor] = {}
        self._relaid: set[Tensor] = set()  # old tensors whose elements may now lie in another order

    def add(self, event: Tensor | Opening | Barrier) -> None:
        if isinstance(event, Opening):
            self._regions[event.region] = NewRegion(event.region.checks.copy(), self.origins)
            self._open.append(self._regions[event.region])
        elif not isinstance(event, Tensor):
            if not isinstance(event, Readback):
                del self._open[-len(event.regions) :]
            self._serials[event] = next_serial()
            self._open[-1].barriers.append(event)
        elif event not in self._new:
            self._add_tensor(event)

    def tensor(self, old: Tensor) -> Tensor:
        """Inputs and constants stay as they are."""
        return self._new.get(old, old)

    def _add_tensor(self, old: Tensor) -> None:
        if isinstance(old.primitive, Output):
            olds = tuple(old.primitive.producer.outputs)
            producer = old.primitive.producer.with_expressions(lambda value: rewrite(value, on_load=self._load))
            copies = producer.with_tensors(self.tensor).produce((t.shape, t.dtype) for t in olds)
        else:
            olds, copies = (old,), (self._copy(old),)
        for before, after in zip(olds, self._rule(self._open[-1], copies), strict=True):
            self._new[before] = after
            if after.order != before.order or _evaluation(after) is not _evaluation(before):
                self._relaid.add(before)

    def region(self, old: Region) -> Region:
        """Last of all, since a loop's outcomes are younger than the loop."""
        new = self._regions[old]
        ordered = tuple(self._barrier(barrier) if barrier in self._serials else barrier for barrier in new.barriers)
        return Region(new.first_serial, tuple(map(self.tensor, old.results)), ordered, new.checks)

    def _copy(self, old: Tensor) -> Tensor:
        primitive = old.primitive.with_expressions(lambda value: rewrite(value, on_load=self._load))
        primitive, order = primitive.with_tensors(self.tensor), old.order
        follows = not self._relaid.isdisjoint(old.primitive.sources)
        if follows and isinstance(primitive, Map) and primitive.evaluation is not Evaluation.STORED:
            order = natural_order(primitive.loop, [primitive.value])
        return Tensor(old.shape, old.dtype, primitive, order)

    def _load(self, load: Expression, index: Index, mask: Expression) -> Expression:
        return read(self.tensor(load.detail), index, mask)

    def _barrier(self, old: Barrier) -> Barrier:
        if isinstance(old, Readback):
            return replace(old, tensor=self.tensor(old.tensor))
        if isinstance(old, Branch):
            then, otherwise = map(self.region, old.regions)
            outcomes = tuple(map(self.tensor, old.outcomes))
            return replace(old, serial=self._serials[old], regions=(then, otherwise), outcomes=outcomes)
        return replace(
            old,
            serial=self._serials[old],
            body=self.region(old.body),
            carried=tuple(Carried(*map(self.tensor, (item.first, item.current, item.last))) for item in old.carried),
            stacks=tuple(replace(stack, rows=self.tensor(stack.rows)) for stack in old.stacks),
        )


def _evaluation(tensor: Tensor) -> Evaluation | None:
    return tensor.primitive.evaluation if isinstance(tensor.primitive, Map) else None
