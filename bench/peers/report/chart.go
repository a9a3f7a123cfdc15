package report

import (
	"fmt"
	"html"
	"strings"
)

const (
	columns                = 2
	margin                 = 20
	panelWidth             = 440
	labelWidth, barWidth   = 95, 260
	titleHeight, barHeight = 44, 20
)

// Chart returns an SVG image with a panel of bars for each row of speeds. A bar
// is the median, and the line across it the range.
func (r *Report) Chart() string {
	rows := r.speeds()
	panelHeight := titleHeight + barHeight*len(r.systems) + margin
	width, height := 2*margin+columns*panelWidth, margin+(len(rows)+columns-1)/columns*panelHeight
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="system-ui,sans-serif" font-size="12" fill="#1f2933">`+"\n", width, height)
	fmt.Fprintf(&svg, `<title>Medians and ranges by workload</title><rect width="%d" height="%d" fill="#fff"/>`+"\n", width, height)
	for i, row := range rows {
		fmt.Fprintf(&svg, `<g transform="translate(%d %d)">`+"\n", margin+i%columns*panelWidth, margin+i/columns*panelHeight)
		r.drawPanel(&svg, row)
		svg.WriteString("</g>\n")
	}
	svg.WriteString("</svg>\n")
	return svg.String()
}

func (r *Report) drawPanel(svg *strings.Builder, row row) {
	better := "more is better"
	if row.Paced {
		better = "less is better"
	}
	fmt.Fprintf(svg, `<text y="12" font-size="14" font-weight="600">%s</text>`+"\n", html.EscapeString(row.Workload+", clients on the "+row.ClientsOn))
	fmt.Fprintf(svg, `<text y="30" fill="#616e7c">%s; %s</text>`+"\n", html.EscapeString(row.Unit), better)
	longest := 1e-9
	for _, s := range row.Systems {
		longest = max(longest, s.Most)
	}
	at := func(value float64) float64 { return labelWidth + barWidth*value/longest }
	for i, system := range r.systems {
		s, y, fill := row.Systems[system], titleHeight+i*barHeight, "#cbd2d9"
		if i == 0 {
			fill = "#2f6fde"
		}
		fmt.Fprintf(svg, `<text y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="14" rx="2" fill="%s"/>`,
			y+11, html.EscapeString(system), labelWidth, y, at(s.Median)-labelWidth, fill)
		fmt.Fprintf(svg, `<path d="M%.1f %dH%.1f" stroke="#1f2933"/><text x="%.1f" y="%d">%s</text>`+"\n",
			at(s.Least), y+7, at(s.Most), at(s.Most)+6, y+11, formatNumber(s.Median))
	}
}
