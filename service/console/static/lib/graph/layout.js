// Where each node and edge goes. A group is laid out by itself, and is then one box among others.

import * as dagre from "../../vendor/dagre.js";

export const HEAD = 54;
const LANE_HEAD = 30;
const PADDING = 12;

/** `{width, height, boxes, lines}`, in one system of coordinates. */
export function layOut({ kind, nodes, edges }, { direction, nodeWidth, extraHeight, rankGap }) {
  const children = Map.groupBy(nodes, (node) => node.parent ?? null);
  const parents = new Map(nodes.map((node) => [node.id, node.parent ?? null]));
  const edgesIn = Map.groupBy(edges, (edge) => parents.get(edge.target));

  function measure(node) {
    if (!children.has(node.id)) return { width: nodeWidth, height: HEAD + extraHeight(node) };
    const inside = arrange(node.id);
    const top = node.kind === "lane" ? LANE_HEAD : HEAD + extraHeight(node) + PADDING;
    const width = Math.max(inside.width + 2 * PADDING, nodeWidth);
    return { width, height: top + inside.height + PADDING, inside, top };
  }

  function arrange(parent) {
    const graph = new dagre.Graph().setGraph({ rankdir: direction, nodesep: 18, ranksep: rankGap, edgesep: 18 });
    const [members, links] = [children.get(parent) ?? [], edgesIn.get(parent) ?? []];
    for (const node of members) graph.setNode(node.id, measure(node));
    for (const edge of links) graph.setEdge(edge.source, edge.target, {});
    // A pipeline's edges never cross, so its branches can stay in the order of the file.
    dagre.layout(graph, { disableOptimalOrderHeuristic: kind === "pipeline" });
    const boxes = members.map((node) => {
      const { x, y, width, height, inside, top } = graph.node(node.id);
      return { id: node.id, x: x - width / 2, y: y - height / 2, width, height, inside, top };
    });
    const lines = links.map((edge) => ({ edge, points: route(graph, edge, direction) }));
    for (const { x, y, width, inside, top } of boxes.filter((box) => box.inside)) {
      const shift = (point) => ({ ...point, x: point.x + x + (width - inside.width) / 2, y: point.y + y + top });
      boxes.push(...inside.boxes.map((box) => ({ ...shift(box), inside: null })));
      lines.push(...inside.lines.map((line) => ({ ...line, points: line.points.map(shift) })));
    }
    const { width, height } = graph.graph();
    return { width, height, boxes, lines };
  }

  return arrange(null);
}

/** From the middle of one side to the middle of the other, around the ranks that lie between. */
function route(graph, { source, target }, direction) {
  const [along, length] = direction === "LR" ? ["x", "width"] : ["y", "height"];
  const side = (box, sign, gap = 0) =>
    ({ x: box.x, y: box.y, [along]: box[along] + sign * (box[length] / 2 + gap) });
  const between = graph.edge(source, target).points.slice(1, -1);
  return [side(graph.node(source), 1), ...(between.length > 1 ? between : []), side(graph.node(target), -1, 6)];
}

/** An SVG path through the points that leaves and meets each of them in the graph's direction. */
export function curve(points, direction) {
  const steps = points.slice(1).map((to, n) => {
    const from = points[n];
    const [x, y] = [(from.x + to.x) / 2, (from.y + to.y) / 2];
    const handles = direction === "LR" ? [x, from.y, x, to.y] : [from.x, y, to.x, y];
    return `C${handles} ${to.x},${to.y}`;
  });
  return `M${points[0].x},${points[0].y}${steps.join("")}`;
}
