// Lays out a flow graph in layers, after Sugiyama, Tagawa and Toda (1981): rank the blocks, give long
// edges a lane in each layer, order each layer, then place it. This runs in the browser so that a
// program of 50,000 functions pays only for the graphs that somebody looks at.

/** @typedef {{from: number, to: number, weight: number, headroom: number}} Arc It wants so much more gap above its target. */
/**
 * @typedef {object} Slot A block or a lane, in its layer.
 * @property {number} width
 * @property {number} height 0 for a lane.
 * @property {number} rank
 * @property {number} x Of its middle.
 * @property {{slot: Slot, weight: number}[]} ties What it would like to be near.
 */
/** @typedef {{slots: Slot[], back: boolean}} Route From the source block to the target, by way of lanes. */

const BLOCK_GAP = 22;
const LANE_GAP = 14;
/** How much of its gap a lane may give up to run straight. */
const LANE_SLACK = 4;
const LAYER_GAP = 44;
const LOOP_HEADROOM = 8;
const LAYOUT_MARGIN = 18;
/** The cases of a `switch` stand in rows of this many, where one row would not fit any screen. */
const CASES_PER_ROW = 3;

class Layout {
  /**
   * @param {{width: number, height: number}[]} sizes The entry's is first.
   * @param {Arc[]} arcs
   */
  constructor(sizes, arcs) {
    /** @type {Slot[]} */
    this.blocks = sizes.map((size) => ({ ...size, rank: 0, x: 0, ties: [] }));
    /** @type {Slot[][]} */
    this.layers = [];
    this.leaving = Map.groupBy(arcs, (arc) => arc.from);
    const { preorder, backArcs } = this.rank();
    this.routes = this.route(arcs, preorder, backArcs);
    this.order();
    this.place();
    this.straighten();

    const slots = this.layers.flat();
    const left = slots.reduce((least, slot) => Math.min(least, slot.x - slot.width / 2), Infinity) - LAYOUT_MARGIN;
    slots.forEach((slot) => (slot.x -= left));
    this.width = slots.reduce((most, slot) => Math.max(most, slot.x + slot.width / 2), 0) + LAYOUT_MARGIN;
    const headroom = this.layers.map(() => 0);
    for (const arc of arcs) {
      const { rank } = this.blocks[arc.to];
      headroom[rank] = Math.max(headroom[rank], backArcs.has(arc) ? LOOP_HEADROOM : arc.headroom);
    }
    let y = LAYOUT_MARGIN;
    this.bands = this.layers.map((layer, rank) => {
      y += headroom[rank];
      const band = { top: y, bottom: y + Math.max(...layer.map((slot) => slot.height)) };
      y = band.bottom + LAYER_GAP;
      return band;
    });
    this.height = y;
  }

  /** Puts each block below its lowest predecessor, leaving out the arcs that close loops. */
  rank() {
    const { leaving } = this;
    const [preorder, open, backArcs] = [new Set(), new Set(), new Set()];
    /** @type {number[]} */
    const postorder = [];
    const visit = (/** @type {number} */ block) => {
      if (preorder.has(block)) return;
      preorder.add(block);
      open.add(block);
      for (const arc of leaving.get(block) ?? []) open.has(arc.to) ? backArcs.add(arc) : visit(arc.to);
      open.delete(block);
      postorder.push(block);
    };
    this.blocks.forEach((_, block) => visit(block));
    for (const block of postorder.reverse()) {
      leaving.get(block)?.forEach((arc, position) => {
        const rank = this.blocks[block].rank + 1 + Math.floor(position / CASES_PER_ROW);
        if (!backArcs.has(arc)) this.blocks[arc.to].rank = Math.max(this.blocks[arc.to].rank, rank);
      });
    }
    return { preorder, backArcs };
  }

  /**
   * Fills the layers. Arcs to one block share their lanes, as do those from one `switch`. An arc that
   * goes back passes beside both its ends.
   * @param {Arc[]} arcs
   * @param {Set<number>} preorder
   * @param {Set<Arc>} backArcs
   * @returns {Route[]}
   */
  route(arcs, preorder, backArcs) {
    for (const block of preorder) (this.layers[this.blocks[block].rank] ??= []).push(this.blocks[block]);
    /** @type {Map<string, Slot>} */
    const lanes = new Map();
    return arcs.map((arc) => {
      const [source, target, back] = [this.blocks[arc.from], this.blocks[arc.to], backArcs.has(arc)];
      const slots = [source];
      const fans = !back && (this.leaving.get(arc.from)?.length ?? 0) > CASES_PER_ROW;
      const [first, end, step] = back ? [source.rank, target.rank - 1, -1] : [source.rank + 1, target.rank, 1];
      for (let rank = first; rank !== end; rank += step) {
        const key = fans ? `from ${arc.from} ${rank}` : `to ${arc.to} ${back} ${rank}`;
        const lane = lanes.get(key) ?? { width: 0, height: 0, rank, x: 0, ties: [] };
        if (!lanes.has(key)) back ? this.layers[rank].unshift(lane) : this.layers[rank].push(lane);
        lanes.set(key, lane);
        slots.push(lane);
      }
      slots.push(target);
      for (let index = 1; index < slots.length; index++) {
        const [a, b] = [slots[index - 1], slots[index]];
        if (a.ties.some((tie) => tie.slot === b)) continue;
        const weight = a.rank === b.rank ? 0.2 : a.height || b.height ? arc.weight : 6;
        a.ties.push({ slot: b, weight });
        b.ties.push({ slot: a, weight });
      }
      return { slots, back };
    });
  }

  /** Sweeps down and up, sorting each layer by the middle of its ties, and keeps the best order seen. */
  order() {
    const number = (/** @type {Slot[]} */ layer) => layer.forEach((slot, index) => (slot.x = index - layer.length / 2));
    let best = { crossings: Infinity, layers: this.layers };
    this.layers.forEach(number);
    for (let sweep = 0; sweep <= 12 && best.crossings > 0; sweep++) {
      const crossings = this.crossings();
      if (crossings < best.crossings) best = { crossings, layers: this.layers.map((layer) => [...layer]) };
      const side = sweep % 2 ? 1 : -1;
      for (const layer of side < 0 ? this.layers : this.layers.toReversed()) {
        /** @type {(slot: Slot) => number} */
        const middle = (slot) => {
          const fixed = slot.ties.filter((tie) => tie.slot.rank === slot.rank + side);
          if (fixed.length) return fixed.reduce((sum, tie) => sum + tie.slot.x, 0) / fixed.length;
          // The end of a loop's lane keeps to its block, on the side that it came from.
          const block = !slot.height && slot.ties.find((tie) => tie.slot.rank === slot.rank)?.slot;
          return block ? middle(block) + Math.sign(slot.x - block.x) / 1000 : slot.x;
        };
        const keys = new Map(layer.map((slot) => [slot, middle(slot)]));
        number(layer.sort((a, b) => (keys.get(a) ?? 0) - (keys.get(b) ?? 0)));
      }
    }
    this.layers = best.layers;
  }

  crossings() {
    let crossings = 0;
    for (const layer of this.layers) {
      /** @type {number[]} Where the ties of the slots to the left end, in the next layer. */
      const ends = [];
      for (const slot of layer) {
        const down = slot.ties.filter((tie) => tie.slot.rank > slot.rank).map((tie) => tie.slot.x);
        for (const x of down) for (const end of ends) crossings += Number(end > x);
        ends.push(...down);
        // A tie within the layer passes over whatever stands between.
        for (const tie of slot.ties) if (tie.slot.rank === slot.rank && tie.slot.x > slot.x) crossings += tie.slot.x - slot.x - 1;
      }
    }
    return crossings;
  }

  /** Pulls each slot towards its ties: first by squared distance, then by distance, which straightens. */
  place() {
    for (let round = 0; round < 120; round++) {
      for (const layer of round % 2 ? this.layers.toReversed() : this.layers) {
        const wishes = layer.map((slot) => {
          let [sum, weight] = [slot.x / 1e6, 1 / 1e6];
          for (const tie of slot.ties) {
            const pull = round < 50 ? tie.weight : tie.weight / (Math.abs(tie.slot.x - slot.x) + 0.5);
            [sum, weight] = [sum + pull * tie.slot.x, weight + pull];
          }
          return { x: sum / weight, weight };
        });
        placeInOrder(layer, wishes);
      }
    }
  }

  /** Gives each stretch of lanes one x, for as long as its neighbours leave room for that. */
  straighten() {
    /** @type {Set<Slot>} */
    const done = new Set();
    for (const route of this.routes.toSorted((a, b) => b.slots.length - a.slots.length)) {
      let stretch = { lanes: /** @type {Slot[]} */ ([]), least: -Infinity, most: Infinity };
      for (const lane of route.slots.slice(1, -1).filter((lane) => !done.has(lane))) {
        const layer = this.layers[lane.rank];
        const [left, right] = [layer[layer.indexOf(lane) - 1], layer[layer.indexOf(lane) + 1]];
        const least = left ? left.x + distance(left, lane) - LANE_SLACK : -Infinity;
        const most = right ? right.x - distance(lane, right) + LANE_SLACK : Infinity;
        if (least > stretch.most || most < stretch.least) stretch = { lanes: [], least, most };
        stretch = { lanes: [...stretch.lanes, lane], least: Math.max(least, stretch.least), most: Math.min(most, stretch.most) };
        const x = Math.min(Math.max(stretch.lanes[0].x, stretch.least), stretch.most);
        stretch.lanes.forEach((member) => (member.x = x));
        done.add(lane);
      }
    }
  }
}

/** @type {(left: Slot, right: Slot) => number} The least between the middles of two neighbours. */
const distance = (left, right) => (left.width + right.width) / 2 + (left.height && right.height ? BLOCK_GAP : LANE_GAP);

/**
 * Puts a layer's slots as near to their wishes as their order and sizes allow: isotonic regression,
 * by pooling the neighbours that would overlap.
 * @param {Slot[]} layer
 * @param {{x: number, weight: number}[]} wishes
 */
function placeInOrder(layer, wishes) {
  let offset = 0;
  const offsets = layer.map((slot, index) => (offset += index && distance(layer[index - 1], slot)));
  /** @type {{x: number, weight: number, first: number}[]} */
  const pools = [];
  wishes.forEach((wish, index) => {
    let pool = { x: wish.x - offsets[index], weight: wish.weight, first: index };
    for (let left; (left = pools.at(-1)) && left.x > pool.x; pools.pop()) {
      const weight = left.weight + pool.weight;
      pool = { x: (left.x * left.weight + pool.x * pool.weight) / weight, weight, first: left.first };
    }
    pools.push(pool);
  });
  pools.forEach((pool, position) => {
    for (let index = pool.first; index < (pools[position + 1]?.first ?? layer.length); index++) layer[index].x = pool.x + offsets[index];
  });
}
