// Draws the part of a view that is in sight, and answers the controls. Text is only ever set as textContent.

const byId = (id) => document.getElementById(id);
const [scroller, graph, details] = ["scroller", "graph", "details"].map(byId);
const MOST_LISTED = 200;
const SMALLEST_READABLE_ZOOM = 0.4;
const state = { view: null, size: null, zoom: 1, selected: undefined, node: undefined, matches: [], match: -1 };

function formatBytes(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB` : `${bytes} B`;
}

function shape(tag, attributes, parent) {
  const element = document.createElementNS(graph.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

// ---- The graph ----

function showView() {
  const views = { nodes: () => viewNodes(byId("settled").checked), kernels: viewKernels, partitions: viewPartitions };
  state.view = views[byId("view").value]();
  state.size = layOut(state.view);
  state.selected = state.view.itemOfNode[state.node];
  byId("settled").disabled = byId("view").value !== "nodes";
  resize();
  centreOn(state.view.items[state.selected ?? state.size.rows.find((row) => row.length)[0]]);
}

function resize() {
  const { width, height } = state.size;
  Object.assign(byId("extent").style, { width: `${width * state.zoom}px`, height: `${height * state.zoom}px` });
  Object.assign(byId("extent").style, { minWidth: "100%", minHeight: "100%" });
}

function centreOn({ x, y }) {
  scroller.scrollTo(x * state.zoom - scroller.clientWidth / 2, y * state.zoom - scroller.clientHeight / 2);
  draw();
}

function inSight() {
  const [width, height] = [scroller.clientWidth / state.zoom, scroller.clientHeight / state.zoom];
  const left = scroller.scrollLeft / state.zoom - Math.max(width - state.size.width, 0) / 2;
  return { left, top: scroller.scrollTop / state.zoom, width, height };
}

function zoomBy(factor) {
  const { left, top, width, height } = inSight();
  state.zoom = Math.min(Math.max(state.zoom * factor, 0.05), 2);
  resize();
  centreOn({ x: left + width / 2, y: top + height / 2 });
}

function draw() {
  const { left, top, width, height } = inSight();
  const { items, edges } = state.view;
  graph.setAttribute("width", scroller.clientWidth);
  graph.setAttribute("height", scroller.clientHeight);
  graph.setAttribute("viewBox", `${left} ${top} ${width} ${height}`);
  graph.replaceChildren();

  for (const frame of state.size.frames) {
    if (frame.y < top + height && frame.y + frame.height > top) drawFrame(frame, left, top);
  }
  const paths = { plain: "", copy: "", selected: "" };
  for (const { from, to, isCopy } of edges.values()) {
    if (Math.max(items[from].y, items[to].y) < top || Math.min(items[from].y, items[to].y) > top + height) continue;
    const kind = isCopy ? "copy" : from === state.selected || to === state.selected ? "selected" : "plain";
    paths[kind] += edgePath(items[from], items[to]);
  }
  for (const [kind, d] of Object.entries(paths)) shape("path", { class: `edges ${kind}`, d }, graph);

  const fused = new Set(held[items[state.selected]?.node]?.length ? [] : report.nodes[items[state.selected]?.node]?.kernels);
  const firstRow = Math.max(Math.floor(top / PITCH.y) - 1, 0);
  for (const index of state.size.rows.slice(firstRow, firstRow + Math.ceil(height / PITCH.y) + 2).flat()) {
    const item = items[index];
    if (item.x < left - BOX.width || item.x > left + width + BOX.width) continue;
    const isRelated = !held[item.node]?.length && report.nodes[item.node]?.kernels.some((kernel) => fused.has(kernel));
    drawItem(item, index, index === state.selected ? "selected" : isRelated ? "related" : "");
  }
  drawMap(top, height);
}

// Its title stays in sight as long as the frame does, below those of the frames around it.
function drawFrame({ scope, x, y, width, height }, left, top) {
  const group = shape("g", { class: `frame ${whyUntaken(scope) ? "untaken" : ""}`, "data-subgraph": scope }, graph);
  shape("rect", { x, y, width, height, rx: 8 }, group);
  const start = Math.max(x, left) + 8;
  const room = Math.floor((x + width - start) / 6.7);
  const baseline = Math.min(Math.max(y + 16, top + 14 * (scopesFrom(scope).length - 1)), y + height - 6);
  const title = nameSubgraph(scope);
  if (room < 2 || state.zoom < SMALLEST_READABLE_ZOOM) return;
  shape("text", { x: start, y: baseline }, group).textContent = title.length <= room ? title : `${title.slice(0, room - 1)}…`;
}

function drawItem(item, index, emphasis) {
  const attributes = { class: `item ${item.kind} ${emphasis}`, transform: `translate(${item.x},${item.y})` };
  const group = shape("g", { ...attributes, "data-item": index }, graph);
  shape("rect", { x: -BOX.width / 2, y: -BOX.height / 2, rx: 4, ...BOX }, group);
  if (state.zoom < SMALLEST_READABLE_ZOOM) return;
  // The end of a name tells most.
  const cut = (text, length) => (text.length <= length ? text : `…${text.slice(1 - length)}`);
  shape("text", { y: -2 }, group).textContent = cut(item.title, 21);
  shape("text", { y: 11 }, group).textContent = cut(item.caption, 26);
}

function drawMap(top, height) {
  const map = byId("map");
  const pen = map.getContext("2d");
  const colour = (name) => getComputedStyle(map).getPropertyValue(name);
  const scale = map.height / state.size.height;
  pen.fillStyle = colour("--gpu");
  pen.fillRect(0, 0, map.width, map.height);
  pen.fillStyle = colour("--cpu-edge");
  for (const item of state.view.items) {
    if (item.kind === "cpu") pen.fillRect(0, (item.y - BOX.height / 2) * scale, map.width, Math.max(BOX.height * scale, 2));
  }
  pen.strokeStyle = colour("--ink");
  pen.lineWidth = 2;
  pen.strokeRect(1, top * scale, map.width - 2, Math.max(height * scale, 4));
}

// ---- The details ----

function write(tag, text, onClick) {
  const element = details.appendChild(document.createElement(onClick ? "button" : tag));
  element.textContent = text;
  if (onClick) element.addEventListener("click", onClick);
}

// Each entry is a line's text and, where it leads somewhere, what a click does.
function list(heading, things, entryOf) {
  if (!things.length) return;
  write("h3", heading);
  for (const thing of things.slice(0, MOST_LISTED)) write("p", ...entryOf(thing));
  if (things.length > MOST_LISTED) write("p", `and ${things.length - MOST_LISTED} more`);
}

const nodeEntry = (position) => [`${report.nodes[position].op_type} ${report.nodes[position].name}`, () => goToNode(position)];
const subgraphEntry = (subgraph) => [
  nameSubgraph(subgraph) + (whyUntaken(subgraph) ? `: ${whyUntaken(subgraph)}` : ""),
  () => showSubgraph(subgraph),
];
const valueEntry = (name, scope) => {
  const value = findValue(name, scope);
  return value?.node === undefined ? [name] : [name, () => goToNode(value.node)];
};
const copyEntry = (copy) => [`${copy.value} ${copy.direction}${copy.bytes === null ? "" : `, ${formatBytes(copy.bytes)}`}`];

function describeNode(position) {
  const node = report.nodes[position];
  write("h2", node.op_type);
  write("p", node.name);
  list("Within", scopesFrom(node.subgraph).slice(0, -1), subgraphEntry);
  write("h3", "Runs on");
  write("p", `${node.provider}, partition ${node.partition}`);
  if (node.reason) write("p", `Declined: ${node.reason}`);
  if (kindOf(node) === "untaken") write("p", `It does not run: its branch is ${whyUntaken(node.subgraph)}.`);
  if (kindOf(node) === "settled") write("p", "It needs no kernel: it is a shape, a constant or an index, or it goes unused.");
  if (node.cause !== null && node.cause !== position) list("Because of", [node.cause], nodeEntry);
  list("Subgraphs", held[position], subgraphEntry);
  list("Inputs", node.inputs, (name) => valueEntry(name, node.subgraph));
  list("Outputs", node.outputs, (value) => [`${value.name}: ${describeValue(value)}`]);
  list("Read by", [...readers[position]], nodeEntry);
  for (const kernel of node.kernels.filter((kernel) => fusedIn[kernel].includes(position)).slice(0, 20)) {
    list(`In kernel ${kernel}, ${report.kernels[kernel].family}`, fusedIn[kernel], nodeEntry);
  }
}

function describeSubgraph(position) {
  const subgraph = report.subgraphs[position];
  const nodes = inOrder(position);
  const kernels = new Set(nodes.flatMap((node) => report.nodes[node].kernels));
  write("h2", subgraph.attribute);
  write("p", `${count(nodes.length, "node")}, ${whyUntaken(position) ?? `in ${count(kernels.size, "kernel")}`}`);
  list("Of", [subgraph.node], nodeEntry);
  list("Inputs", subgraph.inputs, (value) => [`${value.name}: ${describeValue(value)}`]);
  list("Results", subgraph.outputs, (name) => valueEntry(name, position));
  list("Nodes", graphs.get(position).nodes, nodeEntry);
}

function describeKernel(position) {
  const kernel = report.kernels[position];
  write("h2", `Kernel ${position}, ${kernel.family}`);
  list(kernel.symbols.length > 1 ? "One of these, by size" : "Symbol", kernel.symbols, (symbol) => [symbol]);
  list("Fuses", fusedIn[position], nodeEntry);
  list("Within", [...new Set(kernel.nodes.map((node) => report.nodes[node].subgraph))].filter((scope) => scope !== null), subgraphEntry);
}

function describePartition(position) {
  const partition = report.partitions[position];
  write("h2", `Partition ${position}`);
  write("p", `${count(partition.nodes, "node")} on ${partition.provider}`);
  if (partition.note) write("p", partition.note);
  if (!isOnCpu(partition)) describeMemory([partition]);
  list("Copies", report.copies.filter((copy) => copy.partition === position), copyEntry);
  list("Nodes", runOrder.filter((node) => report.nodes[node].partition === position), nodeEntry);
}

function describeMemory(partitions) {
  const total = (key) => partitions.reduce((sum, partition) => sum + partition[key], 0);
  write("h3", "GPU memory");
  write("p", `Weights: ${formatBytes(total("weights_bytes"))}`);
  const bound = partitions.every((partition) => partition.working_is_exact) ? "about" : "at least";
  const isKnown = partitions.every((partition) => partition.working_bytes !== null);
  write("p", `A run: ${isKnown ? `${bound} ${formatBytes(total("working_bytes"))}` : "depends on shapes (see --shape)"}`);
}

function describeModel() {
  write("h2", "The model");
  write("p", "Click a box for its details. Boxes with a dashed border share its kernel.");
  list("Inputs", report.inputs, (value) => [`${value.name}: ${describeValue(value)}`]);
  const declined = new Map();
  report.nodes.forEach((node, position) => {
    const key = `${node.op_type}: ${node.reason}`;
    if (node.reason && (node.subgraph === null || node.cause === position)) (declined.get(key) ?? declined.set(key, []).get(key)).push(position);
  });
  list("On the CPU", [...declined], ([why, nodes]) => [`${nodes.length} × ${why}`, () => goToNode(nodes[0])]);
  list("Subgraphs", [...report.subgraphs.keys()].filter((scope) => !whyUntaken(scopeAround(scope))), subgraphEntry);
  describeMemory(report.partitions.filter((partition) => !isOnCpu(partition)));
  list("Copies in each run", report.copies, copyEntry);
}

// ---- The controls ----

function select(index, subgraph = state.view.items[index]?.subgraph ?? null) {
  const item = state.view.items[index];
  state.selected = index;
  state.node = item?.node ?? fusedIn[item?.kernel]?.at(-1);
  details.replaceChildren();
  details.scrollTop = 0;
  if (item?.node !== undefined) describeNode(item.node);
  else if (item?.kernel !== undefined) describeKernel(item.kernel);
  else if (item?.partition !== undefined) describePartition(item.partition);
  else if (subgraph !== null) describeSubgraph(subgraph);
  else describeModel();
  draw();
}

function showSubgraph(subgraph) {
  const frame = state.size.frames.find(({ scope }) => scope === subgraph);
  select(undefined, subgraph);
  if (frame) centreOn({ x: frame.x + frame.width / 2, y: frame.y + Math.min(frame.height, inSight().height * 0.8) / 2 });
}

function goToNode(position, keepsView = false) {
  const shown = state.view.items[state.view.itemOfNode[position]];
  if (!shown || (shown.node !== position && !keepsView)) {
    byId("view").value = "nodes";
    byId("settled").checked ||= isMinor(report.nodes[position]);
    showView();
  }
  select(state.view.itemOfNode[position]);
  state.node = position;
  centreOn(state.view.items[state.selected]);
}

function search() {
  const wanted = byId("search").value.toLowerCase();
  const matches = (node) =>
    [node.name, node.op_type, ...node.outputs.map((value) => value.name)].some((text) => text.toLowerCase().includes(wanted));
  state.matches = wanted ? runOrder.filter((position) => matches(report.nodes[position])) : [];
  state.match = -1;
  stepThroughMatches(1);
}

function stepThroughMatches(step) {
  const total = state.matches.length;
  state.match = total ? (state.match + step + total) % total : -1;
  byId("matches").textContent = total ? `${state.match + 1} of ${total}` : byId("search").value && "no match";
  if (total) goToNode(state.matches[state.match], true);
}

function start() {
  const onCpu = runOrder.filter((position) => isOnCpu(report.nodes[position]));
  document.title = byId("title").textContent = `${report.model} on ${report.target}`;
  byId("summary").textContent =
    `${count(report.nodes.length - onCpu.length, "node")} on the GPU in ${count(report.kernels.length, "kernel")}, ` +
    `${onCpu.length.toLocaleString("en")} on the CPU, ${count(report.partitions.length, "partition")}`;
  byId("next-cpu").disabled = !onCpu.length;

  const on = (id, event, handler) => byId(id).addEventListener(event, handler, { passive: event !== "wheel" });
  on("view", "change", showView);
  on("settled", "change", showView);
  on("search", "input", search);
  on("search", "keydown", (event) => event.key === "Enter" && stepThroughMatches(event.shiftKey ? -1 : 1));
  on("next-cpu", "click", () => goToNode(onCpu.find((position) => rank[position] > rank[state.node]) ?? onCpu[0], true));
  on("zoom-in", "click", () => zoomBy(1.5));
  on("zoom-out", "click", () => zoomBy(1 / 1.5));
  on("scroller", "scroll", draw);
  on("scroller", "wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomBy(event.deltaY < 0 ? 1.15 : 1 / 1.15);
  });
  on("graph", "click", (event) => {
    const box = event.target.closest(".item");
    const frame = event.target.closest(".frame");
    if (box) select(Number(box.dataset.item));
    else select(undefined, frame ? Number(frame.dataset.subgraph) : null);
  });
  on("map", "click", (event) => {
    const { rows } = state.size;
    const row = rows.slice(Math.floor((event.offsetY / event.target.clientHeight) * rows.length)).find((row) => row.length);
    if (row) centreOn(state.view.items[row[0]]);
  });
  showView();
  select(undefined);
  new ResizeObserver(draw).observe(scroller);
}

start();
