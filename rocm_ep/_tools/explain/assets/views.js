"use strict";
// Turns the report into graphs to draw. A view's items are in an order in which they can run, and `itemOfNode` says
// which item shows each node. An item's `scope` is the subgraph whose frame it is drawn in, or null.

const report = JSON.parse(document.getElementById("report").textContent);
const isOnCpu = (thing) => thing.provider === "CPUExecutionProvider";
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const describeValue = (value) => value.type + (value.shape ? `[${value.shape.map((size) => size ?? "?")}]` : "");
const TAKEN_NOTES = { never: "never taken", "not with these shapes": "not taken with these shapes" };

const holderOf = (subgraph) => report.subgraphs[subgraph].node;
const scopeAround = (subgraph) => report.nodes[holderOf(subgraph)].subgraph;
const scopesFrom = (scope) => (scope === null ? [null] : [scope, ...scopesFrom(scopeAround(scope))]);
const commonScope = (a, b) => (a === b ? a : scopesFrom(a).find((scope) => scopesFrom(b).includes(scope)));
const whyUntaken = (subgraph) => TAKEN_NOTES[report.subgraphs[subgraph]?.taken];
const nameSubgraph = (subgraph) => {
  const holder = report.nodes[holderOf(subgraph)];
  return `${report.subgraphs[subgraph].attribute} of ${holder.op_type} ${holder.name}`;
};

// Each graph has names of its own. A value is made by a `node`, or else is an input of its `scope`.
const graphs = new Map();
for (const [scope, { inputs }] of [[null, report], ...report.subgraphs.entries()]) {
  graphs.set(scope, { nodes: [], values: new Map(inputs.map((value) => [value.name, { ...value, scope }])) });
}
const held = report.nodes.map(() => []);
report.subgraphs.forEach((subgraph, position) => held[subgraph.node].push(position));
report.nodes.forEach(({ subgraph: scope, outputs }, node) => {
  graphs.get(scope).nodes.push(node);
  for (const value of outputs) graphs.get(scope).values.set(value.name, { ...value, scope, node });
});
const findValue = (name, scope) =>
  graphs.get(scope).values.get(name) ?? (scope === null ? undefined : findValue(name, scopeAround(scope)));
const ownInputs = (node) => node.inputs.filter((name) => !node.captures.includes(name));

// The nodes in an order in which they can finish: an If comes after the nodes within it.
const inOrder = (scope) => graphs.get(scope).nodes.flatMap((node) => [...held[node].flatMap(inOrder), node]);
const runOrder = inOrder(null);
const rank = [];
runOrder.forEach((node, place) => (rank[node] = place));

const readers = report.nodes.map(() => new Set());
const noteReader = (names, scope, reader) => names.forEach((name) => readers[findValue(name, scope)?.node]?.add(reader));
report.nodes.forEach((node, position) => noteReader(ownInputs(node), node.subgraph, position));
report.subgraphs.forEach((subgraph, position) => noteReader(subgraph.outputs, position, subgraph.node));

// A kernel's nodes, without those that only hold others of them.
const fusedIn = report.kernels.map(({ nodes }) => {
  const holders = new Set(nodes.map((node) => report.subgraphs[report.nodes[node].subgraph]?.node));
  return nodes.filter((node) => !holders.has(node)).sort((a, b) => rank[a] - rank[b]);
});
const operatorsOf = (kernel) => [...new Set(fusedIn[kernel].map((node) => report.nodes[node].op_type))].join("+");
const copied = new Set(report.copies.map((copy) => `${copy.partition} ${copy.value}`));
const returned = new Set(report.outputs);

function kindOf(node) {
  if (isOnCpu(node)) return "cpu";
  if (whyUntaken(node.subgraph)) return "untaken";
  return node.kernels.length || report.partitions[node.partition].note ? "gpu" : "settled";
}

// Shapes and constants would bury the work, unless the host needs them.
function isMinor(node) {
  const leaves = (value) => returned.has(value.name) || copied.has(`${node.partition} ${value.name}`);
  const kind = kindOf(node);
  return kind === "untaken" || (kind === "settled" && !(node.subgraph === null && node.outputs.some(leaves)));
}

class View {
  items = [];
  edges = new Map();
  itemOfNode = [];
  #ports = new Map();
  #entered = new Set();
  #drawn = new Set();

  constructor() {
    this.#enter(null);
  }

  // A graph's inputs come before its first item.
  #enter(scope) {
    if (this.#entered.has(scope)) return;
    this.#entered.add(scope);
    if (scope !== null) this.#enter(scopeAround(scope));
    const graph = report.subgraphs[scope] ?? report;
    graph.inputs.forEach((value, place) => {
      const port = this.add({ kind: "port", title: value.name, caption: describeValue(value), scope, subgraph: scope });
      this.#ports.set(findValue(value.name, scope), port);
      if (graph.arguments?.[place]) this.linkValues([graph.arguments[place]], report.nodes[graph.node], port);
    });
  }

  add({ scope = null, ...item }) {
    this.#enter(scope);
    for (const around of scopesFrom(scope)) this.#drawn.add(around);
    return this.items.push({ ...item, scope }) - 1;
  }

  // An If, Loop or Scan is drawn below its subgraphs, where their results meet.
  addNode(position) {
    const node = report.nodes[position];
    const standIns = held[position].filter((scope) => !this.#drawn.has(scope)).map((scope) => this.#addStandIn(scope));
    const item = this.add({ kind: kindOf(node), title: node.op_type, caption: node.name, node: position, scope: node.subgraph });
    const passed = new Set(held[position].flatMap((scope) => report.subgraphs[scope].arguments));
    this.linkValues(ownInputs(node).filter((name) => !passed.has(name)), node, item);
    for (const subgraph of held[position]) {
      this.linkValues(report.subgraphs[subgraph].outputs, { subgraph, partition: node.partition }, item);
    }
    for (const standIn of standIns) this.link(standIn, item);
    this.itemOfNode[position] = item;
  }

  #addStandIn(scope) {
    const caption = count(inOrder(scope).length, "node");
    if (whyUntaken(scope)) return this.add({ kind: "untaken", title: "not taken", caption, scope, subgraph: scope });
    return this.add({ kind: "settled", title: "no kernel of its own", caption, scope, subgraph: scope });
  }

  link(from, to, isCopy) {
    const key = `${from} ${to}`;
    if (from < to) this.edges.set(key, { from, to, isCopy: isCopy || this.edges.get(key)?.isCopy });
  }

  // Links `item` to the items that make the values `names`, which it reads in that subgraph and partition.
  linkValues(names, { subgraph, partition }, item, source = (node) => this.itemOfNode[node]) {
    for (const name of names) {
      const value = findValue(name, subgraph);
      if (!value) continue;
      const origin = report.nodes[value.node]?.partition;
      const crosses = value.scope === null && origin !== partition;
      const isCopy = crosses && (copied.has(`${partition} ${name}`) || copied.has(`${origin} ${name}`));
      this.link(value.node === undefined ? this.#ports.get(value) : source(value.node), item, isCopy);
    }
  }

  enterAll(nodes) {
    for (const node of nodes) this.#enter(report.nodes[node].subgraph);
  }

  withOutputs() {
    for (const name of returned) {
      this.linkValues([name], { subgraph: null, partition: -1 }, this.add({ kind: "port", title: name, caption: "output" }));
    }
    return this;
  }
}

function viewNodes(showsMinor) {
  const view = new View();
  for (const position of runOrder) if (showsMinor || !isMinor(report.nodes[position])) view.addNode(position);
  return view.withOutputs();
}

function byPartition(positions, things) {
  const groups = report.partitions.map(() => []);
  for (const position of positions) groups[things[position].partition].push(position);
  return groups;
}

function addKernel(view, position) {
  const { family } = report.kernels[position];
  const fused = fusedIn[position];
  const scopes = fused.map((node) => report.nodes[node].subgraph);
  view.enterAll(fused);
  const scope = scopes.reduce(commonScope, scopes[0] ?? null);
  const item = view.add({ kind: "gpu", title: family, caption: operatorsOf(position), kernel: position, scope });
  for (const member of fused) {
    const node = report.nodes[member];
    const earlier = view.itemOfNode[member];
    // A node that takes several kernels in a row passes its work from each to the next.
    if (held[member].length || fusedIn[position - 1]?.at(-1) === member) view.link(earlier, item);
    if (held[member].length && earlier !== undefined) continue;
    view.linkValues(ownInputs(node), node, item, (from) => (fused.includes(from) ? item : view.itemOfNode[from]));
  }
  for (const member of fused) view.itemOfNode[member] = item;
}

function viewKernels() {
  const view = new View();
  const nodes = byPartition(runOrder, report.nodes);
  // An If, Loop or Scan follows the last kernel within it.
  const lastWithin = new Map();
  report.kernels.forEach((kernel, position) => {
    for (const node of kernel.nodes) if (!fusedIn[position].includes(node)) lastWithin.set(node, position);
  });
  byPartition(report.kernels.keys(), report.kernels).forEach((kernels, partition) => {
    for (const position of kernels) {
      addKernel(view, position);
      const ended = report.kernels[position].nodes.filter((node) => lastWithin.get(node) === position);
      for (const node of ended.sort((a, b) => rank[a] - rank[b])) view.addNode(node);
    }
    for (const position of nodes[partition]) {
      const node = report.nodes[position];
      if (!node.kernels.length && !isMinor(node)) view.addNode(position);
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
    if (node.subgraph === null) view.linkValues(node.inputs, node, first + node.partition);
  });
  return view.withOutputs();
}
