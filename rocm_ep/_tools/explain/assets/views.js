"use strict";
// Turns the report into graphs to draw. A view's items are in an order in which they can run, and `itemOfNode` says
// which item shows each node.

const report = JSON.parse(document.getElementById("report").textContent);
const isOnCpu = (thing) => thing.provider === "CPUExecutionProvider";
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const describeValue = (value) => value.type + (value.shape ? `[${value.shape.map((size) => size ?? "?")}]` : "");
const operatorsOf = (kernel) => [...new Set(kernel.nodes.map((node) => report.nodes[node].op_type))].join("+");

const producers = new Map();
const readers = report.nodes.map(() => []);
report.nodes.forEach((node, position) => {
  for (const name of node.inputs) if (producers.has(name)) readers[producers.get(name)].push(position);
  for (const value of node.outputs) producers.set(value.name, position);
});
const copied = new Set(report.copies.map((copy) => `${copy.partition} ${copy.value}`));
const returned = new Set(report.outputs);

function kindOf(node) {
  if (isOnCpu(node)) return "cpu";
  return node.kernels.length || report.partitions[node.partition].note ? "gpu" : "settled";
}

// Shapes and constants would bury the work, unless the host needs them.
function isMinor(node) {
  const leaves = (value) => returned.has(value.name) || copied.has(`${node.partition} ${value.name}`);
  return kindOf(node) === "settled" && !node.outputs.some(leaves);
}

class View {
  items = [];
  edges = new Map();
  itemOfNode = [];
  #inputs = new Map();

  constructor() {
    for (const value of report.inputs) {
      this.#inputs.set(value.name, this.add({ kind: "port", title: value.name, caption: describeValue(value) }));
    }
  }

  add(item) {
    return this.items.push(item) - 1;
  }

  addNode(position) {
    const node = report.nodes[position];
    this.itemOfNode[position] = this.add({ kind: kindOf(node), title: node.op_type, caption: node.name, node: position });
  }

  link(from, to, isCopy) {
    const key = `${from} ${to}`;
    if (from < to) this.edges.set(key, { from, to, isCopy: isCopy || this.edges.get(key)?.isCopy });
  }

  // Links `item` to the items that make the values `names`, which it reads in `partition`.
  linkValues(names, partition, item, source = (node) => this.itemOfNode[node]) {
    for (const name of names) {
      const producer = producers.get(name);
      const origin = report.nodes[producer]?.partition;
      const isCopy = origin !== partition && (copied.has(`${partition} ${name}`) || copied.has(`${origin} ${name}`));
      this.link(producer === undefined ? this.#inputs.get(name) : source(producer), item, isCopy);
    }
  }

  withOutputs() {
    for (const name of returned) this.linkValues([name], -1, this.add({ kind: "port", title: name, caption: "output" }));
    return this;
  }
}

function viewNodes(showsMinor) {
  const view = new View();
  report.nodes.forEach((node, position) => {
    if (isMinor(node) && !showsMinor) return;
    view.addNode(position);
    view.linkValues(node.inputs, node.partition, view.itemOfNode[position]);
  });
  return view.withOutputs();
}

function groupBy(things, key) {
  const groups = report.partitions.map(() => []);
  things.forEach((thing, position) => groups[key(thing)].push(position));
  return groups;
}

function viewKernels() {
  const view = new View();
  const nodes = groupBy(report.nodes, (node) => node.partition);
  groupBy(report.kernels, (kernel) => kernel.partition).forEach((kernels, partition) => {
    for (const position of kernels) {
      const kernel = report.kernels[position];
      const item = view.add({ kind: "gpu", title: kernel.family, caption: operatorsOf(kernel), kernel: position });
      const members = new Set(kernel.nodes);
      for (const member of members) {
        const node = report.nodes[member];
        view.linkValues(node.inputs, partition, item, (from) => (members.has(from) ? item : view.itemOfNode[from]));
        // A node that takes several kernels in a row passes its work from each to the next.
        if (report.kernels[position - 1]?.nodes.at(-1) === member) view.link(item - 1, item);
      }
      for (const member of members) view.itemOfNode[member] = item;
    }
    for (const position of nodes[partition]) {
      const node = report.nodes[position];
      if (node.kernels.length || isMinor(node)) continue;
      view.addNode(position);
      view.linkValues(node.inputs, partition, view.itemOfNode[position]);
    }
  });
  return view.withOutputs();
}

function viewPartitions() {
  const view = new View();
  const first = view.items.length;
  report.partitions.forEach((partition, position) => {
    const [kind, device] = isOnCpu(partition) ? ["cpu", "CPU"] : ["gpu", "GPU"];
    view.add({ kind, title: `${device} partition ${position}`, caption: count(partition.nodes, "node"), partition: position });
  });
  report.nodes.forEach((node, position) => {
    view.itemOfNode[position] = first + node.partition;
    view.linkValues(node.inputs, node.partition, first + node.partition);
  });
  return view.withOutputs();
}
