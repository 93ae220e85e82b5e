"""Names that would break out of C++, HTML, JSON, a format string or a terminal, were they ever pasted into one."""

import onnx

from tests.support.small_models import parse
from tests.support.trees import staircase_text

NAMES = (
    '"; #error quote //',
    "line\n#error newline\r\n",
    "*/ #error comment /*",
    "</script><script>window.escaped = 1</script>",
    "<img src=x onerror='window.escaped = 1'><!--",
    "back\\slash\\",
    "{} {0} %s %n ${data} $script",
    "\x1b[31m[red]né 名 \u2028 \U0001f600",
    "__proto__",
    "a,b=c",
)

PLAIN = f"""plain (float[n, 8] x, int64[k] ids) => (float[k, 8] y, float[n, 8] early)
<float[8] b = {{1,2,3,4,5,6,7,8}}> {{
    [add] total = Add(x, b)
    [softmax] early = Softmax(total)
    [scale] scaled = {staircase_text(8)}(early)
    [gather] rows = Gather(scaled, ids)
    [tanh] y = Tanh(rows)
}}"""


def with_hostile_names():
    """PLAIN with every node, value and dimension renamed, and the new name of each."""
    model, renamed = parse(PLAIN), {}

    def rename(name):
        return renamed.setdefault(name, NAMES[len(renamed) % len(NAMES)] + "'" * (len(renamed) // len(NAMES)))

    graph = model.graph
    for node in graph.node:
        node.name = rename(node.name)
        node.input[:], node.output[:] = map(rename, node.input[:]), map(rename, node.output[:])
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = rename(value.name)
        for dim in value.type.tensor_type.shape.dim if isinstance(value, onnx.ValueInfoProto) else ():
            if dim.dim_param:
                dim.dim_param = rename(dim.dim_param)
    return model, renamed
