package browser

// A Fleet is what the page of `tidelock web` shows.
type Fleet struct {
	// Green is whether the headline is green, which it is when `status --check` passes and something is Verified.
	Green    bool
	Headline string
	// Nodes has the state of each cell of the grid: the worst of the node's own and its instances' verdicts.
	Nodes map[string]string
	// GreenNodes are the cells that are painted green.
	GreenNodes []string
}

// Fleet waits for the page's first view, and reads it. It goes by the colours on the screen.
func (p *Page) Fleet() (fleet Fleet) {
	p.t.Helper()
	p.Await(`document.querySelector("#verdict[data-state]")`)
	p.Eval(`{
		const green = element => {
			const [r, g, b] = getComputedStyle(element).backgroundColor.match(/[\d.]+/g).map(Number);
			return g > 1.25 * r && g > 1.1 * b;
		};
		const cells = [...document.querySelectorAll("#grid [data-node]")];
		({
			green: green(document.querySelector("#verdict .mark")),
			headline: document.querySelector("#verdict").innerText,
			nodes: Object.fromEntries(cells.map(cell => [cell.dataset.node, cell.dataset.state])),
			greenNodes: cells.filter(green).map(cell => cell.dataset.node),
		})
	}`, &fleet)
	return fleet
}
