package results

import (
	"bytes"
	"fmt"
	"html"
	"slices"
	"strings"
)

// A chart's layout, in pixels.
const (
	chartWidth = 860
	margin     = 16
	barsLeft   = 150
	barsWidth  = 400
	barPitch   = 13
	rowGap     = 10
	headHeight = 66
)

// The chart has its own ground, so it stays readable where the page's theme is
// not the browser's. The bars' colours are Okabe and Ito's, for colour-blind readers.
const chartStyle = `text{font:12px system-ui,sans-serif;fill:#1f2328}.title{font-size:15px;font-weight:600}.value{font-size:11px}` +
	`.ground{fill:#fff}.spread{stroke:#1f2328}.missed{fill:#b42318;font-weight:600}` +
	`@media(prefers-color-scheme:dark){text{fill:#e6edf3}.ground{fill:#0d1117}.spread{stroke:#e6edf3}.missed{fill:#ff8f85}}`

var colours = []string{"#0072b2", "#e69f00", "#999999", "#009e73"}

// chart draws each median as a bar from zero, on one scale, with a line from the
// lowest run to the highest.
func (s section) chart() []byte {
	var body bytes.Buffer
	text := func(x float64, y int, class, words string) {
		fmt.Fprintf(&body, `<text x="%.0f" y="%d" class="%s">%s</text>`+"\n", x, y, class, html.EscapeString(words))
	}
	names := s.names()
	bar := func(x, y int, width float64, name string) {
		fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", x, y, width, barPitch-2, colours[slices.Index(names, name)%len(colours)])
	}
	text(margin, 26, "title", s.title())
	for i, name := range names {
		bar(barsLeft+130*i, 38, barPitch-2, name)
		text(float64(barsLeft+130*i+barPitch+3), 48, "label", name)
	}
	var most float64
	for _, r := range s {
		for _, series := range r.Series {
			most = max(most, slices.Max(series.Runs), 1e-9)
		}
	}
	y, scale := headHeight, barsWidth/most
	for _, r := range s {
		middle := y + len(r.Series)*barPitch/2 + 3
		text(margin, middle, "label", strings.TrimPrefix(r.Case, "kafka/"))
		verdict, missed := r.Verdict()
		class, lines := "label", strings.Split(verdict, "; ")
		if missed {
			class, lines[len(lines)-1] = "missed", lines[len(lines)-1]+" missed"
		}
		for i, line := range lines {
			text(barsLeft+barsWidth+45, middle+14*i-7*(len(lines)-1), class, line)
		}
		for _, series := range r.Series {
			low, high := barsLeft+scale*slices.Min(series.Runs), barsLeft+scale*slices.Max(series.Runs)
			bar(barsLeft, y, max(1, scale*series.Median()), series.Name)
			fmt.Fprintf(&body, `<path class="spread" d="M%.1f %d.5H%.1f"/>`+"\n", low, y+barPitch/2-1, high)
			text(high+5, y+barPitch-3, "value", figure(series.Median()))
			y += barPitch
		}
		y += rowGap
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`+"\n"+
		`<title>%s</title>`+"\n"+`<style>%s</style>`+"\n"+`<rect class="ground" width="100%%" height="100%%" rx="6"/>`+"\n%s</svg>\n",
		chartWidth, y+margin/2, html.EscapeString(s.title()), chartStyle, &body)
}
