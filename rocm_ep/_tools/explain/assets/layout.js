// Places a view's items in rows, top to bottom, in time near to linear.

const BOX = { width: 164, height: 36 };
const PITCH = { x: 180, y: 62 };
const MARGIN = 120;

function layOut(view) {
  const { items } = view;
  const above = items.map(() => []);
  const below = items.map(() => []);
  for (const { from, to } of view.edges.values()) {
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

  const left = items.reduce((least, item) => Math.min(least, item.x), 0);
  for (const item of items) {
    item.x += MARGIN + BOX.width / 2 - left;
    item.y = (item.row + 0.6) * PITCH.y;
  }
  const width = items.reduce((most, item) => Math.max(most, item.x), 0) + BOX.width / 2 + MARGIN;
  return { rows, width, height: (rows.length + 0.4) * PITCH.y };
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
  const bow = skipped && Math.abs(from.x - to.x) < PITCH.x ? Math.min(BOX.width + 6 * skipped, 250) : 0;
  const reach = Math.min((bottom - top) / 2, PITCH.y);
  return `M${from.x},${top}C${from.x + bow},${top + reach} ${to.x + bow},${bottom - reach} ${to.x},${bottom}`;
}
