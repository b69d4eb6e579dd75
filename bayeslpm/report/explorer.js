// Fills the Bokeh figure, and answers the reader. Labels reach the page only as textContent.
(async () => {
  const element = (id) => document.getElementById(id);
  const parsed = (id) => JSON.parse(element(id).textContent);
  const data = parsed("explorer-data");
  await Bokeh.embed.embed_item(parsed("explorer-figure"), "map");
  const model = (name) => Bokeh.documents[0].get_model_by_name(name);
  const plot = model("map");
  const n = data.labels.length;
  const folded = data.labels.map((label) => label.toLowerCase());

  const types = {
    points: Float32Array, colours: Uint32Array, starts: Int32Array, ends: Int32Array,
    cloud: Int8Array, steps: Float32Array, partners: Int32Array, values: Float32Array,
  };
  for (const frame of data.frames) {
    for (const [name, Type] of Object.entries(types)) {
      const text = atob(frame[name]);
      const bytes = new Uint8Array(text.length);
      for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
      frame[name] = new Type(bytes.buffer);
    }
    frame.x = frame.points.filter((_, k) => k % 2 === 0);
    frame.y = frame.points.filter((_, k) => k % 2 === 1);
  }
  let frame = data.frames[0];
  let shown = -1;
  let kept = -1;

  const add = (parent, tag, text) =>
    Object.assign(parent.appendChild(document.createElement(tag)), { textContent: text });

  function segments(pairs) {
    const column = (values, end) => Float32Array.from(pairs, (pair) => values[pair[end]]);
    return { x0: column(frame.x, 0), y0: column(frame.y, 0), x1: column(frame.x, 1), y1: column(frame.y, 1) };
  }

  function ties(node) {
    const found = [];
    for (let i = 0; i < n; i++) {
      for (let e = frame.starts[i]; e < frame.starts[i + 1]; e++) {
        if (node === null || i === node || frame.ends[e] === node) found.push([i, frame.ends[e]]);
      }
    }
    return found;
  }

  function show(node) {
    shown = node;
    const here = node >= 0 && !Number.isNaN(frame.x[node]);
    const draws = here ? frame.cloud.length / n / 2 : 0;
    const cloud = (axis) => Float32Array.from({ length: draws }, (_, s) =>
      frame.points[2 * node + axis] + frame.steps[node] * frame.cloud[2 * (node * draws + s) + axis]);
    const each = frame.partners.length / n;
    const slots = Array.from({ length: here ? each : 0 }, (_, k) => node * each + k)
      .filter((slot) => frame.partners[slot] >= 0);
    const own = here ? ties(node) : [];
    model("cloud").data = { x: cloud(0), y: cloud(1) };
    model("own").data = segments(own);
    model("missing").data = segments(slots.map((slot) => [node, frame.partners[slot]]));
    model("chosen").data = { x: here ? [frame.x[node]] : [], y: here ? [frame.y[node]] : [] };

    const details = element("details");
    details.replaceChildren();
    if (node < 0) return add(details, "p", "Point at a node to see its draws and its likeliest missing ties. Click to keep it.");
    add(details, "h3", data.labels[node]);
    if (!here) return add(details, "p", `Absent from this ${data.kind}.`);
    add(details, "p", `Ties: ${own.length}.` + (draws ? ` The black dots are ${draws} draws of its position.` : ""));
    if (slots.length) add(details, "p", `Its likeliest missing ties${data.directed ? " to others" : ""}, dashed:`);
    const list = add(details, "ul", "");
    for (const slot of slots) {
      const value = frame.values[slot];
      const text = data.binary ? `${Number((100 * value).toPrecision(2))}%` : `expected ${value.toPrecision(2)}`;
      add(list, "li", `${data.labels[frame.partners[slot]]}: ${text}`);
    }
  }

  function step(number) {
    frame = data.frames[number];
    model("nodes").data = { x: frame.x, y: frame.y, colour: Array.from(frame.colours), size: new Float32Array(n).fill(data.size) };
    model("ties").data = segments(frame.ends.length <= data.mostEdges ? ties(null) : []);
    if (data.kind) element("when").textContent = `${data.kind} ${frame.name}`;
    show(shown);
  }

  // Both axes keep one scale, so that distances can be read.
  function look(x, y, width, height) {
    const shape = plot.inner_width / plot.inner_height;
    if (!data.line) [width, height] = [Math.max(width, height * shape), Math.max(height, width / shape)];
    plot.x_range.setv({ start: x - width / 2, end: x + width / 2 });
    plot.y_range.setv({ start: y - height / 2, end: y + height / 2 });
  }

  const [across, up] = ["x", "y"].map((axis) => {
    let [low, high] = [Infinity, -Infinity];
    for (const each of data.frames) {
      for (const value of each[axis]) [low, high] = [value < low ? value : low, value > high ? value : high];
    }
    return { centre: (low + high) / 2, length: 1.3 * (high - low) || 1 };
  });
  const whole = () => look(across.centre, up.centre, across.length, up.length);

  function nearest(x, y) {
    const scaleX = plot.inner_width / (plot.x_range.end - plot.x_range.start);
    const scaleY = plot.inner_height / (plot.y_range.end - plot.y_range.start);
    let [best, least] = [-1, 16 ** 2]; // Within that many pixels.
    for (let i = 0; i < n; i++) {
      const squared = (scaleX * (frame.x[i] - x)) ** 2 + (scaleY * (frame.y[i] - y)) ** 2;
      if (squared < least) [best, least] = [i, squared];
    }
    return best;
  }

  element("find").addEventListener("input", ({ target }) => {
    const wanted = target.value.trim().toLowerCase();
    const matches = wanted ? folded.flatMap((label, i) => (label.includes(wanted) ? [i] : [])) : [];
    const exact = [data.labels.indexOf(target.value), folded.indexOf(wanted)].find((i) => i >= 0);
    show((kept = wanted ? (exact ?? matches[0] ?? -1) : -1));
    element("matches").replaceChildren(...matches.slice(0, 20).map((i) => new Option(data.labels[i])));
    if (wanted && kept < 0) element("details").textContent = "No node has that in its label.";
    const zoom = Math.min(1, Math.sqrt(1000 / n));
    if (kept < 0 || zoom === 1 || Number.isNaN(frame.x[kept])) return whole();
    look(frame.x[kept], frame.y[kept], zoom * across.length, zoom * up.length);
  });
  element("whole").addEventListener("click", whole);
  element("step")?.addEventListener("input", ({ target }) => step(Number(target.value)));
  plot.properties.outer_width.change.connect(whole);

  if (data.colouredBy) add(element("key"), "b", data.colouredBy);
  for (const [name, colour] of data.key) add(element("key"), "span", name).style.borderColor = colour;
  step(0);
  whole();
  window.explorer = {
    mousemove(x, y) {
      const node = nearest(x, y);
      if ((node < 0 ? kept : node) !== shown) show(node < 0 ? kept : node);
    },
    tap: (x, y) => show((kept = nearest(x, y))),
  };
})();
