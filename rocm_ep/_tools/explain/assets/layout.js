// Places a view's items in rows, top to bottom, in time near to linear.

const BOX = { width: 164, height: 36 };
const PITCH = { x: 180, y: 62 };
const MARGIN = 120;
const FRAME_PADDING = 14;

function layOut(view) {
  const { rows, frames, left, right } = layOutScope(gatherScopes(view), null);
  const shift = MARGIN - Math.min(left, -BOX.width / 2);
  rows.forEach((row, number) => {
    for (const item of row) Object.assign(item, { x: item.x + shift, y: (number + 0.6) * PITCH.y, row: number });
  });
  const indices = new Map(view.items.map((item, index) => [item, index]));
  return {
    rows: rows.map((row) => row.map((item) => indices.get(item))),
    frames: frames.map(({ scope, left, right, first, last }) => {
      return { scope, x: left + shift, width: right - left, y: (first + 0.3) * PITCH.y, height: (last - first + 0.3) * PITCH.y };
    }),
    width: right + shift + MARGIN,
    height: (rows.length + 0.4) * PITCH.y,
  };
}

// The units of each scope, and the edges among them. A unit is an item, or a block: the subgraphs of one node.
function gatherScopes({ items, edges }) {
  const scopes = new Map();
  const blocks = new Map();
  const join = (unit, scope) => {
    if (!scopes.has(scope)) scopes.set(scope, { units: [], links: [] });
    scopes.get(scope).units.push(unit);
    return unit;
  };
  // Backwards, so that a block takes the place of its last item.
  for (const item of items.toReversed()) {
    join(item, item.scope);
    for (const scope of scopesFrom(item.scope).slice(0, -1)) {
      const holder = holderOf(scope);
      if (!blocks.has(holder)) blocks.set(holder, join({ holder }, scopeAround(scope)));
    }
  }
  for (const { units } of scopes.values()) units.reverse().forEach((unit, place) => (unit.place = place));
  const unitIn = (scope, item) => {
    const way = scopesFrom(item.scope);
    return item.scope === scope ? item : blocks.get(holderOf(way[way.indexOf(scope) - 1]));
  };
  for (const { from, to } of edges.values()) {
    const scope = commonScope(items[from].scope, items[to].scope);
    const [source, reader] = [from, to].map((index) => unitIn(scope, items[index]).place);
    if (source < reader) scopes.get(scope).links.push([source, reader]);
  }
  return scopes;
}

// A drawing is rows of items, the frames around some of them, and its extent. A block has rows to itself, so that a
// frame holds nothing foreign.
function layOutScope(scopes, scope) {
  const drawing = { rows: [], frames: [], left: Infinity, right: -Infinity };
  for (const row of arrange(scopes.get(scope))) {
    const items = row.filter((unit) => unit.holder === undefined);
    if (items.length) drawing.rows.push(items);
    for (const { x } of items) widen(drawing, x - BOX.width / 2, x + BOX.width / 2);
    for (const block of row) if (block.holder !== undefined) addBlock(drawing, block, scopes);
  }
  return drawing;
}

function widen(drawing, left, right) {
  Object.assign(drawing, { left: Math.min(drawing.left, left), right: Math.max(drawing.right, right) });
}

// Its subgraphs stand side by side. Each frame has a row above for its title, and one below for its border.
function addBlock(drawing, block, scopes) {
  const parts = held[block.holder].filter((scope) => scopes.has(scope)).map((scope) => ({ scope, ...layOutScope(scopes, scope) }));
  const widthOf = (part) => part.right - part.left + 2 * FRAME_PADDING;
  const first = drawing.rows.length;
  const last = first + Math.max(...parts.map((part) => part.rows.length)) + 1;
  while (drawing.rows.length <= last) drawing.rows.push([]);
  let left = block.x - parts.reduce((sum, part) => sum + widthOf(part) + FRAME_PADDING, -FRAME_PADDING) / 2;
  for (const part of parts) {
    const [right, shift, down] = [left + widthOf(part), left + FRAME_PADDING - part.left, first + 1];
    drawing.frames.push({ scope: part.scope, left, right, first, last: down + part.rows.length });
    for (const { scope, ...at } of part.frames) {
      drawing.frames.push({ scope, left: at.left + shift, right: at.right + shift, first: at.first + down, last: at.last + down });
    }
    part.rows.forEach((row, number) => {
      for (const item of row) drawing.rows[down + number].push(Object.assign(item, { x: item.x + shift }));
    });
    widen(drawing, left, right);
    left = right + FRAME_PADDING;
  }
}

// Gives each unit an x, and returns them in rows.
function arrange({ units: items, links }) {
  const above = items.map(() => []);
  const below = items.map(() => []);
  for (const [from, to] of links) {
    above[to].push(from);
    below[from].push(to);
  }
  const rows = assignRows(items, above, below);
  const centre = (neighbours) => neighbours.reduce((sum, index) => sum + items[index].x, 0) / neighbours.length;
  const nearest = (item, neighbours) => {
    const distance = (index) => Math.abs(items[index].row - item.row);
    const least = neighbours.reduce((best, index) => Math.min(best, distance(index)), Infinity);
    return neighbours.filter((index) => distance(index) === least);
  };
  for (const item of items) item.x = 0;
  for (const [order, neighbours] of [[rows, above], [rows.toReversed(), below], [rows, above]]) {
    for (const row of order) {
      const wish = (index) => (neighbours[index].length ? centre(nearest(items[index], neighbours[index])) : items[index].x);
      spread(row.map((index) => ({ item: items[index], wish: wish(index) })));
    }
  }
  return rows.map((row) => row.map((index) => items[index]));
}

// As early as its inputs allow, and then down to its first reader if that shortens its edges.
function assignRows(items, above, below) {
  items.forEach((item, index) => {
    item.row = above[index].reduce((row, source) => Math.max(row, items[source].row + 1), 0);
  });
  for (let index = items.length - 1; index >= 0; index--) {
    if (below[index].length > above[index].length) {
      items[index].row = below[index].reduce((row, reader) => Math.min(row, items[reader].row - 1), Infinity);
    }
  }
  const rows = [];
  items.forEach((item, index) => (rows[item.row] ??= []).push(index));
  return Array.from(rows, (row) => row ?? []);
}

// Items that would overlap form a run, which is centred on their wishes. A slight pull keeps a deep graph upright.
function spread(entries) {
  const runs = [];
  for (const entry of entries.sort((a, b) => a.wish - b.wish)) {
    let run = { entries: [entry], start: entry.wish * 0.9 };
    while (runs.length && runs.at(-1).start + runs.at(-1).entries.length * PITCH.x > run.start) {
      const earlier = runs.pop();
      const [before, after] = [earlier.entries.length, run.entries.length];
      earlier.start = (earlier.start * before + (run.start - before * PITCH.x) * after) / (before + after);
      for (const moved of run.entries) earlier.entries.push(moved);
      run = earlier;
    }
    runs.push(run);
  }
  for (const run of runs) run.entries.forEach(({ item }, place) => (item.x = run.start + place * PITCH.x));
}

// An edge that skips rows bows sideways, so that the boxes between do not hide it.
function edgePath(from, to) {
  const [top, bottom] = [from.y + BOX.height / 2, to.y - BOX.height / 2];
  const skipped = to.row - from.row - 1;
  const bow = skipped > 0 && Math.abs(from.x - to.x) < PITCH.x ? Math.min(BOX.width + 6 * skipped, 250) : 0;
  const reach = Math.min(Math.abs(bottom - top) / 2, PITCH.y);
  return `M${from.x},${top}C${from.x + bow},${top + reach} ${to.x + bow},${bottom - reach} ${to.x},${bottom}`;
}
