// A differential flame graph. It needs no other script, since `perfkit profile` saves it alone.
"use strict";

class FlameGraph {
  constructor(holder) {
    this.frames = holder.querySelector(".flame-frames");
    this.readout = holder.querySelector(".flame-readout");
    this.search = holder.querySelector("input");
    this.side = holder.querySelector("select");
    this.reset = holder.querySelector(".flame-reset");
    this.nodes = JSON.parse(holder.dataset.nodes);
    this.root = this.zoomed = this.current = this.nodes[0];
    this.side.value = this.root.before > this.root.after ? "before" : "after";

    const path = [];
    for (const node of this.nodes) {
      path.length = node.depth;
      Object.assign(node, { callers: [...path], callees: [], box: this.makeBox(node) });
      path.at(-1)?.callees.push(node);
      path.push(node);
    }
    this.frames.addEventListener("keydown", (event) => this.press(event));
    this.frames.addEventListener("pointerleave", () => this.describe(this.current));
    this.search.addEventListener("input", () => this.highlight());
    this.search.addEventListener("keydown", ({ key }) => key === "Enter" && this.nextMatch());
    this.side.addEventListener("change", () => this.zoom(this.width(this.zoomed) ? this.zoomed : this.root));
    this.reset.addEventListener("click", () => this.focus(this.zoom(this.root)));
    this.zoom(this.root);
    this.search.disabled = this.side.disabled = false;
  }

  width(node) {
    return node[this.side.value];
  }

  makeBox(node) {
    const box = document.createElement("div");
    const change = node.after - node.before;
    // Where the whole hardly moved, its noise must not look like a finding.
    const whole = Math.max(Math.abs(this.root.after - this.root.before), 0.1 * this.root.before);
    const heat = Math.min(Math.abs(change) / whole, 1) ** 0.7;
    box.textContent = `${node.edited ? "✎ " : ""}${node.function}`;
    box.classList.toggle("cheaper", change < 0);
    box.classList.toggle("edited", node.edited);
    box.style.setProperty("--heat", `${Math.round(100 * heat) || 0}%`);
    box.style.setProperty("--depth", node.depth);
    box.setAttribute("role", "treeitem");
    box.setAttribute("aria-level", node.depth + 1);
    box.setAttribute("aria-label", FlameGraph.words(node));
    box.addEventListener("click", () => this.focus(this.zoom(node)));
    box.addEventListener("focus", () => this.choose(node));
    box.addEventListener("pointerenter", () => this.describe(node));
    this.frames.append(box);
    return box;
  }

  static words(node) {
    return `${node.function}${node.edited ? " (edited)" : ""}: ${node.costs}${node.place && ` · ${node.place}`}`;
  }

  zoom(target) {
    const whole = this.width(target);
    const show = ({ box }, left, width) => {
      box.hidden = false;
      Object.assign(box.style, { left: `${100 * left}%`, width: `${100 * width}%` });
    };
    const lay = (node, left) => {
      show(node, left, this.width(node) / whole);
      for (const callee of node.callees.filter((each) => this.width(each))) {
        lay(callee, left);
        left += this.width(callee) / whole;
      }
    };
    for (const node of this.nodes) {
      node.box.hidden = true;
      node.box.classList.toggle("caller", target.callers.includes(node));
    }
    for (const caller of target.callers) show(caller, 0, 1);
    lay(target, 0);
    this.zoomed = target;
    this.reset.disabled = target === this.root;
    // The height stays through a zoom, so that nothing moves under the pointer.
    const depths = this.nodes.filter((node) => this.width(node)).map((node) => node.depth);
    this.frames.style.setProperty("--rows", Math.max(0, ...depths) + 1);
    this.choose(this.current.box.hidden ? target : this.current);
    return target;
  }

  choose(node) {
    for (const each of this.nodes) each.box.tabIndex = each === node ? 0 : -1;
    this.current = node;
    this.describe(node);
  }

  focus(node) {
    this.choose(node);
    node.box.focus();
  }

  describe(node) {
    this.readout.textContent = FlameGraph.words(node);
  }

  press(event) {
    const { current } = this;
    const row = this.nodes.filter((node) => node.depth === current.depth && !node.box.hidden);
    const callees = current.callees.filter((node) => !node.box.hidden);
    const moves = {
      ArrowUp: () => current.callers.at(-1),
      ArrowDown: () => callees.sort((a, b) => this.width(b) - this.width(a))[0],
      ArrowLeft: () => row[row.indexOf(current) - 1],
      ArrowRight: () => row[row.indexOf(current) + 1],
      Enter: () => this.zoom(current),
      " ": () => this.zoom(current),
      Escape: () => this.zoom(this.root) && current,
      "/": () => this.search.focus(),
    };
    if (!Object.hasOwn(moves, event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const next = moves[event.key]();
    if (next) this.focus(next);
  }

  get matches() {
    const query = this.search.value.trim().toLowerCase();
    const text = (node) => `${node.function} ${node.place}`.toLowerCase();
    return query ? this.nodes.filter((node) => node.depth && text(node).includes(query)) : null;
  }

  highlight() {
    const { matches } = this;
    for (const node of this.nodes) {
      node.box.classList.toggle("matched", matches?.includes(node) ?? false);
      node.box.classList.toggle("unmatched", matches ? !matches.includes(node) : false);
    }
    if (!matches) return this.describe(this.current);
    const outermost = matches.filter((node) => !node.callers.some((caller) => matches.includes(caller)));
    const share = (side) => `${((100 * outermost.reduce((sum, node) => sum + node[side], 0)) / this.root[side]).toFixed(1)}%`;
    this.readout.textContent = matches.length
      ? `${matches.length} found: ${share("before")} of the whole before, ${share("after")} after. Enter goes to the next.`
      : "No frame matches.";
  }

  nextMatch() {
    const matches = this.matches ?? [];
    const next = matches[(matches.indexOf(this.zoomed) + 1) % matches.length];
    if (!next) return;
    if (!this.width(next)) this.side.value = next.after ? "after" : "before";
    this.choose(this.zoom(next));
  }
}

if (document.getElementById("flame")) new FlameGraph(document.getElementById("flame"));
