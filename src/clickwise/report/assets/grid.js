// The interactive grid. Users' text enters the page only through textContent.
document.querySelectorAll(".grid").forEach((root) => {
  const data = JSON.parse(root.querySelector("script").textContent);
  const [form, bands, tip, status] = [".controls", ".bands", ".tip", "output"].map((s) => root.querySelector(s));
  const ALL = "all";
  const [GREY, BLUE, ORANGE] = [[238, 240, 244], [0, 114, 178], [213, 94, 0]];
  const VERDICTS = { "-1": "Clearly better", 0: "Within noise", 1: "Clearly worse" };
  const byName = new Intl.Collator("en", { numeric: true }).compare;

  const sliceOf = (slicing, index) => {
    const name = slicing.slices[index];
    return { slicing, index, name, place: slicing === data.total ? "All rows" : `${slicing.name}=${name}` };
  };
  const slices = data.slicings.map((slicing) => slicing.slices.map((_, index) => sliceOf(slicing, index)));
  const total = sliceOf(data.total, 0);
  const count = (slice, what) => slice.slicing[what][slice.index];
  const read = (slice, metric, what, variant) => slice.slicing.measures[metric][what][variant][slice.index];
  const whole = (number) => Math.round(number).toLocaleString("en");

  function percent(change) {
    if (!change) return change === null ? "-" : "0%";
    const size = Math.abs(change) * 100;
    return (change < 0 ? "−" : "+") + size.toFixed((size < 10) + (size < 1) + (size < 0.01)) + "%";
  }

  function add(parent, tag, className = "", text = "") {
    return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
  }

  function put(element, left, width) {
    element.style.left = `${left}px`;
    element.style.width = `${width}px`;
    return element;
  }

  function checkbox(name, text, checked) {
    const label = add(form.querySelector("fieldset"), "label");
    Object.assign(add(label, "input"), { type: "checkbox", name, checked });
    label.append(text);
  }

  // The slices that the menu or the filter picks, in order.
  function chosen(metric) {
    let picked = form.column.value === ALL ? slices.flat() : [...slices[form.column.value]];
    form.pattern.setCustomValidity("");
    try {
      const pattern = new RegExp(form.pattern.value, "i");
      picked = picked.filter((slice) => pattern.test(slice.place) || pattern.test(slice.name));
    } catch {
      form.pattern.setCustomValidity("Not a regular expression yet");
    }
    const sort = form.sort.value;
    const size = (slice) => count(slice, form.width.value === "positives" ? "positives" : "weight");
    const clear = (slice) => read(slice, metric, "verdict", sort);
    const change = (slice) => read(slice, metric, "change", sort) ?? 0;
    if (sort === "name") return picked.sort((a, b) => byName(a.place, b.place));
    if (sort === "size") return picked.sort((a, b) => size(b) - size(a));
    return picked.sort((a, b) => clear(b) - clear(a) || change(b) - change(a));
  }

  function layOut(picked, room) {
    const size = (slice) => (form.width.value === "equal" ? 1 : count(slice, form.width.value));
    const scale = room / (picked.reduce((sum, slice) => sum + size(slice), 0) || 1);
    let left = 0;
    return picked.map((slice) => {
      const column = { slice, left, width: size(slice) * scale };
      left += column.width;
      return column;
    });
  }

  function paint(cell, slice, metric, variant, width) {
    const [change, verdict] = ["change", "verdict"].map((what) => read(slice, metric, what, variant));
    if (width >= 7.6 * percent(change).length + 2) cell.textContent = percent(change);
    if (width >= 4) cell.classList.add("edged");
    if (change === null || (!verdict && form.mute.checked)) return;
    // A clear change is never as pale as noise, however small.
    const floor = verdict ? 0.15 : 0;
    const depth = floor + (1 - floor) * Math.min(Math.abs(change) / form.range.value, 1);
    const end = change < 0 ? BLUE : ORANGE;
    cell.style.background = `rgb(${GREY.map((grey, i) => Math.round(grey + (end[i] - grey) * depth))})`;
    cell.style.color = depth > 0.78 ? "white" : "var(--ink)";
    if (verdict) cell.classList.add(verdict > 0 ? "worse" : "better");
  }

  function drawBand(parent, columns, metric, variant) {
    const line = add(parent, "div", "line");
    add(line, "span", "metric", data.metrics[metric]);
    const overall = add(line, "div", "band total");
    paint(add(overall, "div", "cell"), total, metric, variant, 60);
    const band = add(line, "div", "band");
    const painted = new Set();
    for (const { slice, left, width } of columns) {
      const verdict = read(slice, metric, "verdict", variant);
      if (width < 1) {
        // Of the slivers that share a pixel, one of each kind is enough.
        const pixel = Math.floor(left) * 3 + verdict;
        if (painted.has(pixel) || (!verdict && form.mute.checked)) continue;
        painted.add(pixel);
      }
      const cell = put(add(band, "div", "cell"), left, width);
      cell.dataset.slice = slice.place;
      paint(cell, slice, metric, variant, width);
    }
    overall.onpointermove = overall.onclick = (event) => explain(event, total, metric, variant);
    band.onpointermove = band.onclick = (event) => {
      const x = event.clientX - band.getBoundingClientRect().left;
      const within = (column, slack) => column.left - slack <= x && x < column.left + column.width + slack;
      const thinLoss = (column) => column.width < 4 && read(column.slice, metric, "verdict", variant) > 0;
      const column = columns.find((c) => thinLoss(c) && within(c, 3)) ?? columns.find((c) => within(c, 0));
      if (column) explain(event, column.slice, metric, variant);
    };
  }

  // Name the losses that the total hides, which are often too thin to catch the eye.
  function drawFlags(parent, columns, metric, variant, room) {
    if (read(total, metric, "verdict", variant) > 0) return;
    const at = (column, what) => read(column.slice, metric, what, variant);
    const least = (column) => at(column, "change") - 2 * at(column, "error");
    const losses = columns.filter((column) => at(column, "verdict") > 0).sort((a, b) => least(b) - least(a));
    if (!losses.length) return;
    const lane = add(add(parent, "div", "line"), "div", "flags");
    const taken = [];
    for (const column of losses.slice(0, 30)) {
      const text = `${column.slice.place.slice(0, 32)} ${percent(at(column, "change"))}`;
      const [middle, length] = [column.left + column.width / 2, 7 * text.length + 16];
      const leftward = middle > room / 2;
      const from = leftward ? middle - length : middle;
      if (taken.some(([start, end]) => from < end && start < from + length)) continue;
      taken.push([from, from + length]);
      const flag = add(lane, "span", "flag", leftward ? `${text} ▲` : `▲ ${text}`);
      flag.style[leftward ? "right" : "left"] = `${(leftward ? room - middle : middle) - 6}px`;
      flag.onpointermove = flag.onclick = (event) => explain(event, column.slice, metric, variant);
    }
  }

  function drawNames(lane, columns) {
    const text = (slice) => (form.column.value === ALL ? slice.place : slice.name);
    for (const { slice, left, width } of columns.filter((column) => column.width >= 11)) {
      const upright = width < Math.min(7 * text(slice).length + 4, 90);
      const name = put(add(lane, "span", upright ? "name upright" : "name"), left, width);
      add(name, "span", "", text(slice)).title = slice.place;
    }
    if (!lane.children.length) {
      add(lane, "span", "note", columns.length ? "Too thin to name: point, or filter" : "No slice matches");
    }
    const longest = Math.max(0, ...[...lane.querySelectorAll(".upright")].map((name) => name.textContent.length));
    lane.style.height = `${Math.min(Math.max(7 * longest + 8, 22), 96)}px`;
  }

  function explain(event, slice, metric, variant) {
    const at = (what, which = variant) => read(slice, metric, what, which);
    const [change, margin] = [at("change"), 1.96 * at("error")];
    const figure = (value) => (value === null ? "-" : value.toPrecision(4));
    const [weight, clicks] = ["weight", "positives"].map((what) => count(slice, what));
    const facts = [
      ["Impressions", whole(weight)],
      ["Clicks", `${whole(clicks)} (${((100 * clicks) / weight).toPrecision(3)}%)`],
      [data.variants[0], figure(at("value", 0))],
      [data.variants[variant], figure(at("value"))],
      ["Change", percent(change)],
      ["95% interval", change === null ? "-" : `${percent(Math.max(change - margin, -1))} to ${percent(change + margin)}`],
    ];
    tip.replaceChildren();
    add(tip, "strong", "", slice.place);
    add(tip, "div", "note", `${data.metrics[metric]}: ${VERDICTS[at("verdict")].toLowerCase()}`);
    const table = add(tip, "table");
    for (const fact of facts) {
      const row = add(table, "tr");
      fact.forEach((text) => add(row, "td", "", text));
    }
    tip.hidden = false;
    const [width, height] = [tip.offsetWidth, tip.offsetHeight];
    const below = event.clientY + 16 + height < innerHeight;
    tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, document.documentElement.clientWidth - width - 4))}px`;
    tip.style.top = `${below ? event.clientY + 16 : event.clientY - height - 12}px`;
  }

  function draw() {
    const metrics = Object.keys(data.metrics).filter((metric) => form[metric].checked);
    const picked = chosen(metrics[0] ?? "log_loss");
    const fresh = (name) => {
      const group = add(bands, "div", "variant");
      add(group, "div", "label", name);
      return add(group, "div");
    };
    bands.replaceChildren();
    const head = add(fresh(""), "div", "line head");
    add(head, "span");
    add(head, "span", "name", "All");
    const lane = add(head, "div", "names");
    const room = lane.getBoundingClientRect().width;
    const columns = layOut(picked, room);
    drawNames(lane, columns);
    for (const variant of data.order) {
      const group = fresh(data.variants[variant]);
      metrics.forEach((metric) => drawBand(group, columns, metric, variant));
      if (metrics.length) drawFlags(group, columns, metrics[0], variant, room);
    }
    const [better, worse] = root.querySelectorAll(".key > span");
    better.textContent = `${form.range.value * -100}% better`.replace("-", "−");
    worse.textContent = `+${form.range.value * 100}% worse`;
    status.value = form.pattern.validationMessage || `${whole(picked.length)} slice${picked.length === 1 ? "" : "s"}`;
  }

  data.slicings.forEach((slicing, index) => form.column.add(new Option(slicing.name, index)));
  form.column.add(new Option("All columns", ALL));
  data.variants.forEach((name, index) => index && form.sort.add(new Option(`Worst for ${name}`, index)));
  data.ranges.forEach((range) => form.range.add(new Option(`±${range * 100}%`, range)));
  Object.entries(data.metrics).forEach(([metric, text], index) => checkbox(metric, text, index < 2));
  checkbox("mute", "Mute noise", true);
  [form.column.value, form.range.value] = [data.first, data.range];

  let menu = form.column.value;
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) => {
    // A filter searches every column; the menu starts afresh.
    if (target === form.column) [menu, form.pattern.value] = [target.value, ""];
    form.column.value = form.pattern.value ? ALL : menu;
    draw();
  };
  bands.onpointerleave = ({ pointerType }) => (tip.hidden = pointerType !== "touch");
  addEventListener("scroll", () => (tip.hidden = true));
  let drawnAt = 0;
  const fit = () => root.clientWidth !== drawnAt && ((drawnAt = root.clientWidth), draw());
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(root);
  fit();
});
